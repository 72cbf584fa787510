//! From a command line, and the config file that it names, to `Options`.

use std::ffi::{OsStr, OsString};

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};

use super::config;
use super::flags::{Flag, Options, run_flags};
use crate::base::error::{Error, Result};

pub fn with_flags(command: Command, flags: &[Flag]) -> Command {
    command.args(flags.iter().map(Flag::arg))
}

/// The command line wins over the config file, and that over the environment. A value that loses
/// is not read at all.
pub fn read_options(flags: &[Flag], matches: &ArgMatches) -> Result<Options> {
    let mut options = Options::default();
    apply(flags, matches, ValueSource::CommandLine, &mut options)?;
    if let Some(path) = options.config.clone() {
        config::apply(&path, flags, &mut options)?;
    }
    apply(flags, matches, ValueSource::EnvVariable, &mut options)?;
    Ok(options)
}

/// Reads the flags that a command has for itself, beside those that it shares with a run.
pub fn own_flags<T: FromArgMatches>(matches: &ArgMatches) -> T {
    T::from_arg_matches(matches).expect("they were matched against these flags")
}

fn apply(
    flags: &[Flag],
    matches: &ArgMatches,
    source: ValueSource,
    options: &mut Options,
) -> Result<()> {
    for flag in flags {
        if matches.value_source(flag.name()) != Some(source) || options.is_given(flag.name()) {
            continue;
        }
        let values: Vec<&OsStr> = matches.get_raw(flag.name()).unwrap_or_default().collect();
        flag.set(options, &values).map_err(|error| at_flag(error, flag, &values))?;
        options.mark_given(flag.name());
    }
    Ok(())
}

fn at_flag(error: Error, flag: &Flag, values: &[&OsStr]) -> Error {
    let name = format!("--{}", flag.name());
    if error.message.starts_with(&name) {
        return error;
    }
    if flag.is_secret {
        return error.at(name);
    }
    let values: Vec<_> = values.iter().map(|value| value.to_string_lossy()).collect();
    error.at(format!("invalid value '{}' for {name}", values.join(",")))
}

/// Reads the flags of `convbench run` for a program, to which a mistake is an error and not an exit.
/// `url` counts as if it stood before them.
pub fn parse_run_flags(url: &str, arguments: &[OsString]) -> Result<Options> {
    let flags = run_flags();
    let command = Command::new("convbench").no_binary_name(true).args_override_self(true);
    let parsed =
        with_flags(command.disable_help_flag(true), &flags).try_get_matches_from(arguments);
    let matches = parsed.map_err(|error| {
        // The parser's complaint is followed by usage lines, which would mean nothing here.
        let text = error.to_string();
        Error::usage(text.trim_start_matches("error: ").split("\n\n").next().unwrap_or("").trim())
    })?;
    let mut options = read_options(&flags, &matches)?;
    if matches.value_source("url") != Some(ValueSource::CommandLine) {
        options.spec.server.url = url.to_owned();
    }
    Ok(options)
}
