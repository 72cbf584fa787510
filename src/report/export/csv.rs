//! `requests.csv`

use std::path::Path;

use super::Export;
use super::columns::{self, Cell};
use crate::analysis::Summary;
use crate::base::error::Result;
use crate::base::files;
use crate::records::Run;

pub struct Csv;

impl Export for Csv {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        let columns = columns::all();
        files::replace(path, |file| {
            let mut writer = csv::Writer::from_writer(file);
            writer.write_record(columns.iter().map(|column| column.name))?;
            for record in &run.records {
                writer.write_record(columns.iter().map(|column| text((column.read)(record))))?;
            }
            writer.flush()
        })
    }
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes
/// first. Text that starts with one gets another, so that taking one off always restores it.
fn text(cell: Cell) -> String {
    match cell {
        Cell::Unknown => String::new(),
        Cell::Whole(number) => number.to_string(),
        Cell::Real(number) => format!("{number:?}"),
        Cell::Text(text)
            if text.starts_with(['\'', '\t', '\r', '\n'])
                || text.trim_start().starts_with(['=', '+', '-', '@']) =>
        {
            format!("'{text}")
        }
        Cell::Text(text) => text.into_owned(),
    }
}
