//! The files that are derived from a run.

mod columns;
mod csv;
mod parquet;
mod sqlite;
mod stats_json;
mod workbook;
mod workbook_charts;

use std::path::Path;

pub use stats_json::StatsJson;
pub use workbook::Workbook;

use crate::analysis::Summary;
use crate::base::error::Result;
use crate::base::files;
use crate::records::{ExportFormat, Run};

pub trait Export {
    fn write(&self, path: &Path, run: &Run, summary: &Summary) -> Result<()>;
}

pub fn exporter(format: ExportFormat) -> &'static dyn Export {
    match format {
        ExportFormat::Csv => &csv::Csv,
        ExportFormat::Parquet => &parquet::Parquet,
        ExportFormat::Sqlite => &sqlite::Sqlite,
        ExportFormat::Xlsx => &Workbook { has_charts: true },
    }
}

pub struct SummaryJson;

impl Export for SummaryJson {
    fn write(&self, path: &Path, _: &Run, summary: &Summary) -> Result<()> {
        files::replace_with_json(path, summary)
    }
}
