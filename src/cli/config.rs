//! `--config FILE.toml`, whose keys are the names of flags.

use std::path::Path;

use clap::ArgAction;
use toml::{Table, Value};

use super::flags::input::SOURCE_FLAGS;
use super::flags::{Flag, Options, find_flag, no_such_flag};
use crate::base::error::{Error, Result};
use crate::input::read_text;

struct ConfigEntry<'a> {
    key: &'a str,
    flag: &'a Flag,
    /// A switch has no values.
    texts: Vec<String>,
}

/// Sets the flags that the command line has not given.
pub fn apply(path: &Path, flags: &[Flag], options: &mut Options) -> Result<()> {
    let text = read_text(path).map_err(|error| error.at("--config"))?;
    apply_text(&text, flags, options).map_err(|error| error.at(path.display()))
}

/// No error repeats a value, as it may be a key.
fn apply_text(text: &str, flags: &[Flag], options: &mut Options) -> Result<()> {
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Error::usage(format!("line {line}: {}", error.message()))
            .hint("write each flag like num-clients = 16 or url = \"localhost:8000\"")
    })?;
    let mut entries = Vec::new();
    add_entries(&table, flags, &mut entries)?;

    let has_source = SOURCE_FLAGS.iter().any(|name| options.is_given(name));
    entries.retain(|entry| {
        let name = entry.flag.name();
        !(options.is_given(name) || has_source && SOURCE_FLAGS.contains(&name))
    });
    for ConfigEntry { key, flag, texts } in &entries {
        flag.set_texts(options, texts).map_err(|error| error.at(format!("`{key}`")))?;
        options.mark_given(flag.name());
    }
    if !has_source && SOURCE_FLAGS.iter().all(|name| options.is_given(name)) {
        return Err(Error::usage("`prompt` cannot be used with `input-file`"));
    }
    Ok(())
}

fn add_entries<'a>(
    table: &'a Table,
    flags: &'a [Flag],
    entries: &mut Vec<ConfigEntry<'a>>,
) -> Result<()> {
    for (key, value) in table {
        let Some(flag) = find_flag(flags, key) else {
            // A section, such as [server], is only a heading.
            let Value::Table(section) = value else { return Err(no_such_flag(flags, key)) };
            add_entries(section, flags, entries)?;
            continue;
        };
        if flag.name() == "config" {
            return Err(Error::usage(format!("`{key}` is for the command line alone")));
        }
        if entries.iter().any(|entry| entry.flag.name() == flag.name()) {
            return Err(Error::usage(format!("`{key}` is given twice")));
        }
        if let Some(texts) = texts(flag, value).map_err(|error| error.at(format!("`{key}`")))? {
            entries.push(ConfigEntry { key, flag, texts });
        }
    }
    Ok(())
}

/// The flag's values as text. Returns None for `false` or an empty list, which set nothing.
fn texts(flag: &Flag, value: &Value) -> Result<Option<Vec<String>>> {
    let arg = flag.arg();
    let takes_value = arg.get_action().takes_values();
    let needs_value = takes_value && arg.get_num_args().is_none_or(|count| count.min_values() > 0);
    let mut texts: Vec<String> = match value {
        Value::Boolean(true) if !needs_value => return Ok(Some(Vec::new())),
        Value::Boolean(false) if !needs_value => return Ok(None),
        _ if !takes_value => return Err(Error::usage("expected true or false")),
        Value::Table(_) if flag.takes_json => vec![serde_json::json!(value).to_string()],
        Value::Table(pairs) => {
            pairs.iter().map(|(name, value)| format!("{name}={}", as_text(value))).collect()
        }
        Value::Array(items) => items.iter().map(as_text).collect(),
        single => vec![as_text(single)],
    };
    if !matches!(arg.get_action(), ArgAction::Append) {
        texts = vec![texts.join(",")];
    }
    if texts.is_empty() { Ok(None) } else { Ok(Some(texts)) }
}

/// The value as it would stand on the command line.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) => number.to_string(),
        Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use clap::Command;
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;
    use crate::cli::arguments::{read_options, with_flags};
    use crate::cli::flags::{arguments_for, run_flags};

    /// This also shows that every flag spells its value as its own parser reads it.
    #[test]
    fn an_entry_that_is_accepted_means_the_same_as_arguments() {
        let flags = run_flags();
        let command = with_flags(Command::new("").no_binary_name(true), &flags);
        let keys: Vec<String> = flags.iter().map(|flag| flag.name().to_owned()).collect();
        let values = r#"true|false|-?[0-9]{1,12}|1\.5|inf|nan|""|"[a-z=<.0-9 -]{1,8}"|\[\]|\[1, "a"\]|\{ output = 1 \}|1979-05-27|[\[{"=]{1,3}"#;
        let config = ProptestConfig { cases: 1000, ..property_config() };
        proptest!(config, |(key in prop::sample::select(keys), value in values)| {
            let mut options = Options::default();
            if apply_text(&format!("{key} = {value}"), &flags, &mut options).is_ok() {
                let arguments = arguments_for(&options.spec);
                let matches = command.clone().try_get_matches_from(&arguments).unwrap();
                let read_back = read_options(&flags, &matches).unwrap();
                prop_assert_eq!(arguments_for(&read_back.spec), arguments);
            }
        });
    }
}
