//! A run for a program that embeds the library.

use std::ffi::OsString;

use clap::{Args, Command, FromArgMatches};

use super::config;
use super::flags::RunFlags;
use super::run::{self, Ended, Session};
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::dialect::OwnDialect;
use crate::input::Input;
use crate::load::{Observer, Signals};

/// What the program brings.
pub struct Embedded<'a> {
    pub conversations: Option<Vec<Conversation>>,
    pub dialect: Option<OwnDialect>,
    pub observer: &'a mut dyn Observer,
}

pub fn run_embedded(
    arguments: Vec<OsString>,
    Embedded { conversations, dialect, observer }: Embedded,
) -> Result<Ended> {
    let command = RunFlags::augment_args(
        Command::new("convbench").args_override_self(true).disable_help_flag(true),
    );
    let arguments =
        config::expand(&command, ["convbench".into()].into_iter().chain(arguments).collect())?;
    let matches = command.try_get_matches_from(arguments).map_err(config::refusal)?;
    let mut flags = RunFlags::from_arg_matches(&matches).map_err(config::refusal)?;
    if flags.server.launch.is_some() || flags.output.dry_run {
        return Err(Error::usage("--launch and --dry-run are for the command alone"));
    }
    flags.fill_in();
    (flags.own_dialect, flags.output.quiet, flags.output.results.is_silent) = (dialect, true, true);
    let taken = |conversations| {
        flags.input.reading.begin(None, usize::MAX)?.reader().take("library", conversations)
    };
    let input = conversations.map(taken).transpose()?.map(Input::Dataset);
    run::replay(
        &flags,
        input,
        &mut Session { signals: Signals::none(), server: None },
        Some(observer),
    )
}
