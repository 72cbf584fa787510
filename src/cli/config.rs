//! `--config FILE.toml`, whose entries become arguments before those of the command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::{Table, Value};

use crate::base::error::{Error, Result};
use crate::base::text::suggestion;
use crate::input::read_text;

/// The arguments with those of the config file among them, if they name one.
pub fn expand(root: &Command, mut arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    // A flag that is still missing may be in the file.
    let Ok(matches) = root.clone().ignore_errors(true).try_get_matches_from(&arguments) else {
        return Ok(arguments);
    };
    let (command, matches, place) =
        match matches.subcommand().and_then(|(name, own)| Some((root.find_subcommand(name)?, own)))
        {
            Some((command, own)) => (command, own, 2),
            None => (root, &matches, 1),
        };
    let Ok(Some(path)) = matches.try_get_one::<PathBuf>("config") else { return Ok(arguments) };
    let is_given =
        |flag: &Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let is_overruled = |flag: &Arg| {
        let clash = |one: &Arg, other: &Arg| {
            command.get_arg_conflicts_with(one).iter().any(|rival| rival.get_id() == other.get_id())
        };
        command.get_arguments().any(|given| {
            is_given(given)
                && (given.get_id() == flag.get_id() || clash(given, flag) || clash(flag, given))
        })
    };
    let text = read_text(path).map_err(|error| error.at("--config"))?;
    let entries = entries(command, &text).map_err(|error| error.at(path.display()))?;
    let added = entries
        .into_iter()
        .filter(|(flag, _)| !is_overruled(flag))
        .map(|(_, argument)| argument.into());
    arguments.splice(place..place, added);
    Ok(arguments)
}

/// A flag by its long or short name, in any of the ways that people write those.
pub fn find_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    let name = name.trim().trim_start_matches('-');
    let long = name.to_lowercase().replace('_', "-");
    command.get_arguments().find(|flag| {
        flag.get_long() == Some(&long)
            || flag.get_short().is_some_and(|short| name.chars().eq([short]))
    })
}

pub fn no_such_flag(command: &Command, name: &str) -> Error {
    let known = Vec::from_iter(command.get_arguments().filter_map(Arg::get_long));
    Error::usage(format!(
        "there is no flag `{name}`; {}",
        suggestion(&name.replace('_', "-"), &known)
    ))
}

/// The parser's complaint, without its usage lines.
pub fn refusal(error: clap::Error) -> Error {
    Error::usage(
        error.to_string().trim_start_matches("error: ").split("\n\n").next().unwrap_or("").trim(),
    )
}

/// Fails with what the flag expects. The value is not repeated, as it may be a key.
pub fn check_value(flag: &Arg, value: &str) -> Result<()> {
    let alone = Arg::new("value")
        .long("value")
        .value_parser(flag.get_value_parser().clone())
        .value_delimiter(flag.get_value_delimiter())
        .ignore_case(flag.is_ignore_case_set());
    let Err(error) =
        Command::new("").arg(alone).try_get_matches_from(["", &format!("--value={value}")])
    else {
        return Ok(());
    };
    let choices = Vec::from_iter(
        flag.get_possible_values().iter().map(|choice| choice.get_name().to_owned()),
    );
    Err(Error::usage(match (std::error::Error::source(&error), error.kind()) {
        (Some(cause), _) => cause.to_string(),
        (None, ErrorKind::InvalidValue) if !choices.is_empty() => {
            format!("expected one of {}", choices.join(", "))
        }
        _ => "expected a value".into(),
    }))
}

fn entries<'a>(command: &'a Command, text: &str) -> Result<Vec<(&'a Arg, String)>> {
    let table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = 1 + text
            .bytes()
            .take(error.span().map_or(0, |span| span.start))
            .filter(|&byte| byte == b'\n')
            .count();
        Error::usage(format!("line {line}: {}", error.message()))
            .hint("write each flag like num-clients = 16 or url = \"localhost:8000\"")
    })?;
    let mut entries = Vec::new();
    add_entries(command, &table, &mut entries)?;
    Ok(entries)
}

fn add_entries<'a>(
    command: &'a Command,
    table: &Table,
    entries: &mut Vec<(&'a Arg, String)>,
) -> Result<()> {
    for (key, value) in table {
        match (find_flag(command, key), value) {
            (Some(flag), _) if ["config", "help", "version"].contains(&flag.get_id().as_str()) => {
                return Err(Error::usage(format!("`{key}` is for the command line alone")));
            }
            (Some(flag), _) if entries.iter().any(|(known, _)| known.get_id() == flag.get_id()) => {
                return Err(Error::usage(format!("`{key}` is given twice")));
            }
            (Some(flag), _) => {
                let arguments =
                    arguments(flag, value).map_err(|error| error.at(format!("`{key}`")))?;
                entries.extend(arguments.into_iter().map(|argument| (flag, argument)));
            }
            // A section, such as [server], is only a heading.
            (None, Value::Table(section)) => add_entries(command, section, entries)?,
            (None, _) => return Err(no_such_flag(command, key)),
        }
    }
    Ok(())
}

fn arguments(flag: &Arg, value: &Value) -> Result<Vec<String>> {
    let name = format!("--{}", flag.get_long().unwrap_or_default());
    let takes_value = flag.get_action().takes_values();
    let needs_value = takes_value && flag.get_num_args().is_none_or(|count| count.min_values() > 0);
    let is_json = flag.get_value_names().is_some_and(|names| names[0].starts_with("JSON"));
    let mut values: Vec<String> = match value {
        Value::Boolean(is_on) if !needs_value => return Ok(Vec::from_iter(is_on.then_some(name))),
        _ if !takes_value => return Err(Error::usage("expected true or false")),
        Value::Table(_) if is_json => vec![serde_json::json!(value).to_string()],
        Value::Table(pairs) => {
            pairs.iter().map(|(name, value)| format!("{name}={}", plain(value))).collect()
        }
        Value::Array(items) => items.iter().map(plain).collect(),
        single => vec![plain(single)],
    };
    if !matches!(flag.get_action(), ArgAction::Append) {
        values = vec![values.join(",")];
    }
    values
        .iter()
        .map(|value| check_value(flag, value).map(|()| format!("{name}={value}")))
        .collect()
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Float(number) => number.to_string(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(","),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, FromArgMatches};
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;
    use crate::cli::flags::RunFlags;

    #[test]
    fn entries_that_are_accepted_are_valid_arguments() {
        let command = RunFlags::augment_args(Command::new("").no_binary_name(true));
        let keys =
            Vec::from_iter(command.get_arguments().filter_map(Arg::get_long).map(str::to_owned));
        let values = r#"true|false|-?[0-9]{1,12}|1\.5|inf|nan|""|"[a-z=<.0-9 -]{1,8}"|\[\]|\[1, "a"\]|\{ output = 1 \}|1979-05-27|[\[{"=]{1,3}"#;
        proptest!(ProptestConfig { cases: 1000, ..property_config() }, |(key in prop::sample::select(keys), value in values)| {
            if let Ok(entries) = entries(&command, &format!("{key} = {value}")) {
                match command.clone().try_get_matches_from(entries.iter().map(|(_, argument)| argument)) {
                    Ok(matches) => prop_assert!(RunFlags::from_arg_matches(&matches).is_ok()),
                    Err(error) => prop_assert_eq!(error.kind(), ErrorKind::MissingRequiredArgument),
                }
            }
        });
    }
}
