//! The flags of each point of a sweep.

use std::ffi::OsString;

use clap::{Args, FromArgMatches};

use super::SweepFlags;
use super::grid::{self, Grid};
use crate::base::error::{Error, Result};
use crate::cli::flags::RunFlags;
use crate::cli::{config, prepare};
use crate::records::Choice;
use crate::workload::IsolationScope;

/// Makes a point's flags by reading the command line again with its values after it.
pub struct Points<'a> {
    pub arguments: &'a [OsString],
    pub grid: &'a Grid,
}

impl Points<'_> {
    pub fn flags(&self, choices: &[Choice]) -> Result<RunFlags> {
        let own = choices
            .iter()
            .filter(|(name, _)| self.grid.flags.contains(name))
            .map(|(name, value)| format!("--{name}={value}").into());
        let command = SweepFlags::augment_args(
            clap::Command::new("sweep").no_binary_name(true).args_override_self(true),
        );
        let parsed = command
            .try_get_matches_from(self.arguments.iter().cloned().chain(own))
            .and_then(|matches| SweepFlags::from_arg_matches(&matches));
        let mut flags = parsed.map_err(config::refusal)?.run;
        for (name, value) in choices {
            let fill = |launch: String| {
                grid::placeholders(name)
                    .iter()
                    .fold(launch, |launch, place| launch.replace(place, value))
            };
            flags.server.launch = flags.server.launch.take().map(fill);
        }
        if flags.machines.shard.is_some() {
            return Err(Error::usage("--shard: a sweep runs on one machine")
                .hint("start a sharded run for each value, with --cache-isolation run"));
        }
        flags.fill_in();
        if !flags.output.verify_output {
            flags.cache.cache_isolation.get_or_insert(IsolationScope::Run);
        }
        Ok(flags)
    }

    pub fn all(&self) -> impl Iterator<Item = Vec<Choice>> {
        self.grid.crossings.iter().flat_map(|crossed| {
            self.grid.steps.iter().map(move |varied| [&crossed[..], varied].concat())
        })
    }

    /// Every point's flags, and the input against the point that asks most of it. Returns that one.
    pub fn check(&self) -> Result<Vec<Choice>> {
        let demand = |choices: Vec<Choice>| {
            let checked = self.flags(&choices).and_then(|flags| {
                prepare::check(&flags)
                    .map(|_| flags.load.max_active_conversations.max(flags.load.num_clients))
            });
            Ok((checked.map_err(|error| error.at(label(&choices)))?, choices))
        };
        let demands: Vec<_> = self.all().map(demand).collect::<Result<_>>()?;
        Ok(demands
            .into_iter()
            .max_by_key(|(conversations, _)| *conversations)
            .expect("a grid has a point")
            .1)
    }
}

pub fn label(choices: &[Choice]) -> String {
    Vec::from_iter(choices.iter().map(|(name, value)| format!("{name}={value}"))).join(", ")
}
