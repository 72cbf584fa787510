//! A run's settings as flat lists, for the terminal, the HTML page and the workbook alike.

use serde_json::{Map, Value};

use crate::records::{InputInfo, Settings, is_set};

pub struct SettingsGroup {
    pub title: &'static str,
    /// Each setting's name and value.
    pub entries: Vec<(String, Value)>,
}

/// Lists the run's settings, and the generator's if it made the input. Switches that are off and
/// flags that were not given are left out.
pub fn groups(settings: &Settings, input: &InputInfo) -> Vec<SettingsGroup> {
    let Value::Object(settings) = serde_json::json!(settings) else { return Vec::new() };
    let entries = settings.into_iter().filter(|(_, value)| is_set(value)).collect();
    let mut groups = vec![SettingsGroup { title: "Settings", entries }];
    if let Some(config) = &input.generator {
        groups.push(SettingsGroup { title: "Generator", entries: generator_entries(config) });
    }
    groups
}

fn generator_entries(config: &Map<String, Value>) -> Vec<(String, Value)> {
    let mut entries = Vec::new();
    for (key, value) in config {
        if key == "filetype" || key == "print_stats" {
            continue;
        }
        if let Value::Object(sizes) = value {
            for (name, size) in sizes {
                entries.push((format!("{key}.{name}"), abbreviate_distribution(size)));
            }
        } else {
            entries.push((key.clone(), value.clone()));
        }
    }
    entries
}

/// Writes a distribution as `uniform(min=1,max=5)`, and leaves any other value as it is.
fn abbreviate_distribution(size: &Value) -> Value {
    let Value::Object(fields) = size else { return size.clone() };
    let Some(name) = fields.get("distribution") else { return size.clone() };
    let mut parameters = Vec::new();
    for (key, value) in fields {
        if key != "distribution" {
            parameters.push(format!("{key}={value}"));
        }
    }
    Value::String(format!("{}({})", plain(name), parameters.join(",")))
}

/// Formats a value without JSON's quotes, brackets and trailing `.0`.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
