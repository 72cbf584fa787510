//! The exports that are JSON.

use std::path::Path;

use super::interface::Export;
use crate::analysis::{Summary, successes};
use crate::base::error::Result;
use crate::base::files;
use crate::records::Run;

/// `summary.json`.
pub struct SummaryJson;

impl Export for SummaryJson {
    fn write(&self, path: &Path, _: &Run, summary: &Summary) -> Result<()> {
        files::replace_with_json(path, summary)
    }
}

/// `--stats-json-output`: the successful measured requests, as one JSON array.
pub struct StatsJson;

impl Export for StatsJson {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        files::replace_with_json(path, &successes(&run.records))
    }
}
