//! The command line: from flags to a spec, and printing the results.

mod arguments;
mod compare;
mod config;
mod convert;
mod demo;
mod determinism;
mod diagnose;
mod flags;
mod forecast;
mod help;
mod inspect;
mod print;
mod record;
mod report;
mod run;
mod signals;
mod sim;
mod sweep;
mod values;

use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, Command};

pub(crate) use arguments::parse_run_flags;

use crate::base::error::{Error, Exit, Result};
use crate::load::{WORKER_COMMAND, serve_as_worker};
use crate::report::console;
use crate::server::{GUARD_COMMAND, serve_as_guard};

/// Runs the `convbench` command with the process's arguments.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let is_brief = arguments.len() == 1 || arguments.iter().any(|argument| argument == "-h");
    let command = if is_brief { help::brief(command()) } else { help::full(command()) };
    let matches = match command.try_get_matches_from(arguments) {
        Ok(matches) => matches,
        Err(error) => without_stray_word(error).exit(),
    };
    let exit = execute(&matches).unwrap_or_else(|error| {
        console::error(&error);
        error.exit()
    });
    exit.code().into()
}

fn command() -> Command {
    let root = Command::new("convbench")
        .about("Replays conversations against an LLM server and reports how it behaved")
        .version(env!("CARGO_PKG_VERSION"))
        .max_term_width(100)
        .arg_required_else_help(true)
        .args_conflicts_with_subcommands(true)
        .args_override_self(true);
    arguments::with_flags(root, &flags::run_flags()).subcommands([
        run::command(),
        demo::command(),
        sim::command(),
        record::command(),
        convert::command(),
        inspect::command(),
        diagnose::command(),
        forecast::command(),
        report::command(),
        sweep::command(),
        compare::command(),
        determinism::command(),
        help::completions_command(),
        Command::new(WORKER_COMMAND).hide(true),
        Command::new(GUARD_COMMAND).hide(true),
    ])
}

fn execute(matches: &ArgMatches) -> Result<Exit> {
    let (name, matches) = matches.subcommand().unwrap_or(("run", matches));
    match name {
        "run" => run::execute(matches),
        "demo" => demo::execute(matches),
        "sim" => sim::execute(matches),
        "record" => record::execute(matches),
        "convert" => convert::execute(matches),
        "inspect" => inspect::execute(matches),
        "diagnose" => diagnose::execute(matches),
        "forecast" => forecast::execute(matches),
        "report" => report::execute(matches),
        "sweep" => sweep::execute(matches),
        "compare" => compare::execute(matches),
        "determinism" => determinism::execute(matches),
        "completions" => help::print_completions(matches, command()),
        WORKER_COMMAND => exit_of_role(serve_as_worker()),
        GUARD_COMMAND => exit_of_role(serve_as_guard()),
        _ => unreachable!("clap accepts no other command"),
    }
}

fn exit_of_role(result: std::io::Result<()>) -> Result<Exit> {
    result.map_err(|error| Error::system(error.to_string()))?;
    Ok(Exit::Success)
}

/// An unquoted `--header Authorization: KEY` leaves the key standing alone, and clap would repeat it.
fn without_stray_word(error: clap::Error) -> clap::Error {
    let word = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg));
    let Some(word) = word.map(ToString::to_string) else { return error };
    match std::env::args_os().position(|argument| argument == word.as_str()) {
        // The first word is more likely a misspelt command, and one with a dash a misspelt flag.
        Some(position @ 2..) if !word.starts_with('-') => {
            let message = format!(
                "argument {position} belongs to no flag; put quotes around a value that has \
                 spaces\n"
            );
            clap::Error::raw(ErrorKind::UnknownArgument, message)
        }
        _ => error,
    }
}
