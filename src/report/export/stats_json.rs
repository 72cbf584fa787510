//! `--stats-json-output`: the successful measured requests, as one JSON array.

use std::path::Path;

use super::Export;
use crate::analysis::{Summary, successes};
use crate::base::error::Result;
use crate::base::files;
use crate::records::Run;

pub struct StatsJson;

impl Export for StatsJson {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        files::replace_with_json(path, &successes(&run.records))
    }
}
