//! What every check for a warning is given.

use crate::analysis::summary::Summary;
use crate::analysis::window::successes;
use crate::base::text::{counted, grouped};
use crate::records::{Facts, Row, Run};

pub struct SummarizedRun<'a> {
    pub run: &'a Run,
    pub summary: &'a Summary,
    /// The successful measured requests, sorted by start.
    pub successes: Vec<Row<'a>>,
    /// All the measured requests, including the failed ones.
    pub measured: Vec<Row<'a>>,
}

impl<'a> SummarizedRun<'a> {
    pub fn new(run: &'a Run, summary: &'a Summary) -> Self {
        Self {
            run,
            summary,
            successes: successes(&run.records),
            measured: run.records.iter().filter(|record| record.is_measured()).collect(),
        }
    }

    /// Says how many of the successes match, as in `3 of 40 requests`. It is None if none does.
    pub fn successes_where(&self, matches: impl Fn(Row) -> bool) -> Option<String> {
        let count = self.successes.iter().filter(|&&record| matches(record)).count() as u64;
        if count == 0 {
            return None;
        }
        Some(format!("{} of {}", grouped(count), counted(self.successes.len(), "request")))
    }
}
