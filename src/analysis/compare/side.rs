//! One of the sides of a comparison.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::analysis::cache::{Capacity, TokenAccount};
use crate::analysis::statistic::mean;
use crate::analysis::summary::Summary;
use crate::records::Run;

/// One run, or several repeats of it.
pub struct Side {
    pub path: PathBuf,
    /// What the reports call it. `give_names` sets it.
    pub name: String,
    /// Each run with its summary. There is at least one.
    pub runs: Vec<(Run, Summary)>,
}

#[derive(Serialize)]
pub struct SideInfo {
    pub name: String,
    pub path: String,
    pub runs: usize,
    /// When its first run started.
    pub started_at: String,
    /// The number of failed requests in all the side's runs.
    pub failed: u64,
    pub simulated: bool,
    pub cache: SideCache,
}

/// The sizes are of the side's first run, the account is of all its runs together, and the rest are
/// means over them.
#[derive(Serialize)]
pub struct SideCache {
    pub hit_rate: Option<f64>,
    pub ideal_hit_rate: Option<f64>,
    #[serde(flatten)]
    pub capacity: Capacity,
    pub stated_capacity_tokens: Option<u64>,
    pub token_account: Option<TokenAccount>,
    pub imbalance: Option<f64>,
    pub stickiness: Option<f64>,
}

impl Side {
    pub fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.runs.iter().map(|(_, summary)| summary)
    }

    pub fn first_summary(&self) -> &Summary {
        let (_, summary) = &self.runs[0];
        summary
    }

    pub(super) fn num_failed(&self) -> u64 {
        self.summaries().map(|summary| summary.requests.failed).sum()
    }

    pub(super) fn info(&self) -> SideInfo {
        let mean_of = |read: fn(&Summary) -> Option<f64>| {
            mean(&self.summaries().map(read).collect::<Option<Vec<f64>>>()?)
        };
        let first = &self.first_summary().cache;
        let accounts: Option<Vec<TokenAccount>> =
            self.summaries().map(|summary| summary.cache.token_account).collect();
        SideInfo {
            name: self.name.clone(),
            path: self.path.display().to_string(),
            runs: self.runs.len(),
            started_at: self.first_summary().started_at.clone(),
            failed: self.num_failed(),
            simulated: self.summaries().any(|summary| summary.server.simulated),
            cache: SideCache {
                hit_rate: mean_of(|summary| summary.cache.hit_rate),
                ideal_hit_rate: mean_of(|summary| summary.cache.ideal_hit_rate),
                capacity: first.capacity,
                stated_capacity_tokens: first.stated_capacity_tokens,
                token_account: accounts
                    .and_then(|each| each.into_iter().reduce(TokenAccount::plus)),
                imbalance: mean_of(|summary| Some(summary.cache.routing.as_ref()?.imbalance)),
                stickiness: mean_of(|summary| summary.cache.routing.as_ref()?.stickiness),
            },
        }
    }
}

/// Names the sides by their `--name` or else their folder, or by as much of their paths as it takes
/// to tell them apart.
pub fn give_names(sides: &mut [Side]) {
    let given_or_folder = |side: &Side| match &side.first_summary().settings.name {
        Some(name) => name.clone(),
        None => last_parts(&side.path, 1),
    };
    let mut choices: Vec<Vec<String>> = vec![sides.iter().map(given_or_folder).collect()];
    let most_parts = sides.iter().map(|side| side.path.iter().count()).max().unwrap_or(1);
    // The same point of two sweeps is told apart by the sweeps' folders alone.
    if sides.iter().all(|side| side.path.file_name() == sides[0].path.file_name()) {
        let parent_name =
            |side: &Side| Some(last_parts(side.path.parent()?.file_name()?.as_ref(), 1));
        choices.extend(sides.iter().map(parent_name).collect::<Option<Vec<String>>>());
    }
    for count in 1..=most_parts {
        choices.push(sides.iter().map(|side| last_parts(&side.path, count)).collect());
    }
    let are_distinct =
        |names: &&Vec<String>| HashSet::<&String>::from_iter(*names).len() == names.len();
    let distinct = choices.iter().find(are_distinct);
    for (index, side) in sides.iter_mut().enumerate() {
        side.name = match distinct {
            Some(names) => names[index].clone(),
            // One folder was given twice.
            None => format!("{} ({})", choices[0][index], index + 1),
        };
    }
}

fn last_parts(path: &Path, count: usize) -> String {
    let skipped = path.iter().count().saturating_sub(count);
    PathBuf::from_iter(path.iter().skip(skipped)).display().to_string()
}
