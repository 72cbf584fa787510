//! The command line.

mod compare;
mod config;
mod convert;
mod demo;
mod determinism;
mod embedded;
mod flags;
mod help;
mod inspect;
mod outputs;
mod prepare;
mod reading;
mod report;
mod run;
mod sim;
mod sweep;
mod values;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

pub(crate) use embedded::{Embedded, run_embedded};

use crate::base::error::{Error, Exit, Result};
use crate::report::console;
use crate::{load, server};

/// Replays conversations against an LLM server and reports how it behaved
#[derive(Parser)]
#[command(name = "convbench", version, max_term_width = 100)]
#[command(
    arg_required_else_help = true,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: flags::RunFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Replay conversations against a server (the default)
    Run(Box<flags::RunFlags>),
    /// A whole run against a simulator: no server or model needed
    Demo(demo::DemoFlags),
    /// Serve a simulated model with a prefix cache
    Sim(sim::SimFlags),
    /// Write any input as conversations JSON, with filters
    Convert(convert::ConvertFlags),
    /// Show what an input holds, and how well it would cache
    Inspect(inspect::InspectFlags),
    /// Work out a run's results again from its folder
    Report(report::ReportFlags),
    /// Vary a flag, or search for the most load that meets an SLO
    Sweep(Box<sweep::SweepFlags>),
    /// Say whether one run is really better than another
    Compare(compare::CompareFlags),
    /// Find out whether the server's cache changes its answers
    Determinism(Box<determinism::DeterminismFlags>),
    /// Print the completions for a shell
    Completions(help::CompletionsFlags),
    #[command(name = load::WORKER_COMMAND, hide = true)]
    Worker,
    #[command(name = server::GUARD_COMMAND, hide = true)]
    Guard,
}

/// Runs the `convbench` command with the process's arguments.
pub fn main() -> ExitCode {
    let arguments = config::expand(&Cli::command(), std::env::args_os().collect());
    let exit = arguments.and_then(|arguments| execute(&arguments)).unwrap_or_else(|error| {
        console::error(&error);
        error.exit()
    });
    exit.code().into()
}

fn execute(arguments: &[OsString]) -> Result<Exit> {
    let is_brief = arguments.len() == 1 || arguments.iter().any(|argument| argument == "-h");
    let command =
        if is_brief { help::brief(Cli::command()) } else { help::with_examples(Cli::command()) };
    let matches = command
        .try_get_matches_from(arguments)
        .unwrap_or_else(|error| without_stray_word(error).exit());
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let matches = matches.subcommand().map_or(&matches, |(_, own)| own);
    match cli.command.unwrap_or(Command::Run(Box::new(cli.run))) {
        Command::Run(flags) => run::execute(*flags, None),
        Command::Demo(flags) => demo::execute(flags),
        Command::Sim(flags) => sim::execute(flags),
        Command::Convert(flags) => convert::execute(flags),
        Command::Inspect(flags) => inspect::execute(flags),
        Command::Report(flags) => report::execute(flags),
        Command::Sweep(flags) => sweep::execute(*flags, &arguments[2..]),
        Command::Compare(flags) => compare::execute(flags),
        Command::Completions(flags) => help::print_completions(flags, Cli::command()),
        Command::Determinism(flags) => determinism::execute(*flags, matches),
        Command::Worker => role_ended(load::serve_as_worker()),
        Command::Guard => role_ended(server::serve_as_guard()),
    }
}

fn role_ended(result: std::io::Result<()>) -> Result<Exit> {
    result.map(|()| Exit::Success).map_err(|error| Error::system(error.to_string()))
}

/// An unquoted `--header Authorization: KEY` leaves the key standing alone, and clap would repeat it.
fn without_stray_word(error: clap::Error) -> clap::Error {
    let word = error
        .get(ContextKind::InvalidSubcommand)
        .or(error.get(ContextKind::InvalidArg))
        .map(ToString::to_string);
    let position = std::env::args_os().position(|argument| {
        word.as_deref().is_some_and(|word| argument == word && !word.starts_with('-'))
    });
    match position {
        Some(position @ 2..) => {
            let message = format!(
                "argument {position} belongs to no flag; put quotes around a value that has \
                 spaces\n"
            );
            clap::Error::raw(ErrorKind::UnknownArgument, message)
        }
        _ => error,
    }
}
