//! A run's settings as a flat list, for the terminal and the workbook alike.

use serde_json::{Map, Value};

use crate::records::{InputInfo, Settings};

pub type Entries = Vec<(String, Value)>;

/// Titled groups. Switches that are off and flags that were not given are left out.
pub fn groups(settings: &Settings, input: &InputInfo) -> Vec<(&'static str, Entries)> {
    let Value::Object(settings) = serde_json::json!(settings) else { return Vec::new() };
    let is_set = |value: &Value| {
        !matches!(value, Value::Null | Value::Bool(false)) && value.as_array() != Some(&vec![])
    };
    let mut groups =
        vec![("Settings", settings.into_iter().filter(|(_, value)| is_set(value)).collect())];
    groups.extend(input.generator.as_ref().map(|config| ("Generator", generator_entries(config))));
    groups
}

fn generator_entries(config: &Map<String, Value>) -> Entries {
    let mut entries = Vec::new();
    for (key, value) in
        config.iter().filter(|(key, _)| !["filetype", "print_stats"].contains(&key.as_str()))
    {
        match value {
            Value::Object(sizes) => entries.extend(
                sizes.iter().map(|(name, size)| (format!("{key}.{name}"), distribution(size))),
            ),
            _ => entries.push((key.clone(), value.clone())),
        }
    }
    entries
}

/// `uniform(min=1,max=5)`
fn distribution(size: &Value) -> Value {
    let Some(fields) = size.as_object().filter(|fields| fields.contains_key("distribution")) else {
        return size.clone();
    };
    let parameters = fields.iter().filter(|(key, _)| *key != "distribution");
    let parameters: Vec<String> = parameters.map(|(key, value)| format!("{key}={value}")).collect();
    format!("{}({})", plain(&size["distribution"]), parameters.join(",")).into()
}

/// Without JSON's quotes, brackets and trailing `.0`.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
