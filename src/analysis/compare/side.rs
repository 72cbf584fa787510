//! One of the two sides of a comparison.

use serde::Serialize;

use crate::analysis::summary::Summary;
use crate::records::Run;

/// One run, or several repeats of it.
pub struct Side {
    pub label: String,
    /// Each run with its summary. There is at least one.
    pub runs: Vec<(Run, Summary)>,
}

#[derive(Serialize)]
pub struct SideInfo {
    pub path: String,
    pub runs: usize,
    /// The number of failed requests in all the side's runs.
    pub failed: u64,
    pub simulated: bool,
}

impl Side {
    pub(super) fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.runs.iter().map(|(_, summary)| summary)
    }

    pub(super) fn first_summary(&self) -> &Summary {
        let (_, summary) = &self.runs[0];
        summary
    }

    pub(super) fn num_failed(&self) -> u64 {
        self.summaries().map(|summary| summary.requests.failed).sum()
    }

    pub(super) fn info(&self) -> SideInfo {
        SideInfo {
            path: self.label.clone(),
            runs: self.runs.len(),
            failed: self.num_failed(),
            simulated: self.summaries().any(|summary| summary.server.simulated),
        }
    }
}
