//! What people read: progress while a run goes, and its results afterwards.

mod cache;
mod comparison;
pub mod console;
mod content;
mod determinism;
mod dry_run;
mod findings;
mod format;
mod headline;
mod profile;
mod progress;
mod settings;
mod stats_json;
mod sweep;
mod table;
mod terminal;
mod workbook;

use std::path::Path;

pub use comparison::comparison_text;
pub use determinism::determinism_text;
pub use dry_run::{DryRun, dry_run_text};
pub use profile::{forecast_text, profile_text};
pub use progress::{Progress, Verbosity, WorkBar};
pub use stats_json::StatsJson;
pub use sweep::sweep_text;
use table::statistics_table;
pub use terminal::{print_json, print_tables};
pub use workbook::Workbook;

use crate::analysis::Summary;
use crate::base::error::Result;
use crate::base::files;
use crate::records::Run;

/// A file that is derived from a run.
pub trait Export {
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()>;
}

pub struct SummaryJson;

impl Export for SummaryJson {
    fn write(&self, path: &Path, _: &Run, summary: &Summary) -> Result<()> {
        files::replace_with_json(path, summary)
    }
}
