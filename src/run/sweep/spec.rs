//! Everything that defines a sweep.

use std::time::Duration;

use super::search::{FURTHER_SEEDS, most_points_tried};
use crate::base::error::{Error, Result};
use crate::base::files::is_standard_stream;
use crate::records::NamedValue;
use crate::report::DryRun;
use crate::run::prepare;
use crate::spec::RunSpec;
use crate::workload::IsolationScope;

pub struct SweepSpec {
    /// The settings before any is varied. They name the folder, and tell one sweep from another.
    pub base: RunSpec,
    /// There is a series for each combination of the crossed values. For a search, its points ascend.
    pub series: Vec<Vec<SweepPoint>>,
    /// Find the last point of each series that meets every SLO, in place of running them all.
    pub is_search: bool,
    pub repeats: usize,
    pub pause: Duration,
}

#[derive(Clone)]
pub struct SweepPoint {
    /// The crossed and the varied values only label the point. Its spec already has them.
    pub crossed: Vec<NamedValue>,
    pub varied: Vec<NamedValue>,
    pub spec: RunSpec,
}

impl SweepSpec {
    pub fn points(&self) -> impl Iterator<Item = &SweepPoint> {
        self.series.iter().flatten()
    }

    /// Checks every point's settings, and returns the point that asks most of the input.
    pub fn check_points(&self) -> Result<&SweepPoint> {
        for point in self.points() {
            point.check().map_err(|error| error.at(point.label()))?;
        }
        let demand = |point: &&SweepPoint| {
            let load = &point.spec.load;
            load.max_active_conversations.max(load.num_clients).max(load.users)
        };
        Ok(self.points().max_by_key(demand).expect("a sweep has a point"))
    }

    /// The number of runs, of which a search may need fewer. `largest` stands for all the points.
    pub fn most_runs(&self, largest: &SweepPoint) -> usize {
        if !self.is_search {
            return self.points().count() * self.repeats;
        }
        let mut runs_of_point = self.repeats;
        // Only a run of users knows its margin, and so can pass narrowly.
        if largest.spec.load.users.is_some() {
            runs_of_point += FURTHER_SEEDS as usize;
        }
        self.series.len() * most_points_tried(self.series[0].len()) * runs_of_point
    }
}

impl SweepPoint {
    pub fn choices(&self) -> Vec<NamedValue> {
        [&self.crossed[..], &self.varied].concat()
    }

    pub fn label(&self) -> String {
        label(&self.choices())
    }

    pub(super) fn with_seed_raised(&self, offset: u64) -> Self {
        let mut point = self.clone();
        point.spec.input.reading.seed = point.spec.input.reading.seed.wrapping_add(offset);
        point
    }

    /// Runs are isolated by default, since each would otherwise hit what the one before it sent.
    pub(super) fn run_spec(&self) -> RunSpec {
        let mut spec = self.spec.clone();
        if !spec.checks.verify_output {
            spec.cache.cache_isolation.get_or_insert(IsolationScope::Run);
        }
        spec
    }

    fn resolved_spec(&self) -> RunSpec {
        let mut spec = self.run_spec();
        spec.resolve();
        spec
    }

    fn check(&self) -> Result<()> {
        if self.spec.load.shard.is_some() {
            return Err(Error::usage("--shard: a sweep runs on one machine")
                .hint("start a sharded run for each value, with --cache-isolation run"));
        }
        if self.spec.input.path().is_some_and(is_standard_stream) {
            return Err(Error::usage(
                "-i: each run of a sweep reads the input, so it can't be stdin",
            )
            .hint("save it in a file"));
        }
        prepare::check(&self.resolved_spec())?;
        Ok(())
    }

    pub fn dry_run(&self) -> Result<DryRun> {
        prepare::dry_run(&self.resolved_spec()).map_err(|error| error.at(self.label()))
    }

    /// Without a model's name or the context's length, some of the input's checks have to wait for
    /// the server.
    pub fn check_input(&self) -> Result<()> {
        let RunSpec { input, server, .. } = &self.spec;
        let needs_model = server.chosen_api().renders_prompt() || input.reading.needs_tokenizer();
        let lacks_model = needs_model && input.model.is_none();
        let lacks_context = input.fit_context.is_some() && server.context_length.is_none();
        if !lacks_model && !lacks_context {
            self.dry_run()?;
        }
        Ok(())
    }
}

/// Names a point by its values, as in `num-clients=4, seed=1`.
pub fn label(choices: &[NamedValue]) -> String {
    let pairs: Vec<String> =
        choices.iter().map(|(name, value)| format!("{name}={value}")).collect();
    pairs.join(", ")
}
