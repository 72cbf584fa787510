//! The files that are derived from a run.

mod columns;
mod csv;
mod interface;
mod json;
mod parquet;
mod sqlite;
mod workbook;

pub use interface::Export;
pub use json::{StatsJson, SummaryJson};
pub use workbook::Workbook;

use crate::records::ExportFormat;

pub fn exporter(format: ExportFormat) -> &'static dyn Export {
    match format {
        ExportFormat::Csv => &csv::Csv,
        ExportFormat::Parquet => &parquet::Parquet,
        ExportFormat::Sqlite => &sqlite::Sqlite,
        ExportFormat::Xlsx => &Workbook { has_charts: true },
    }
}
