//! `requests.csv`, with a row for each record.

use std::path::Path;

use super::columns::{self, Cell};
use super::interface::Export;
use crate::analysis::Summary;
use crate::base::error::Result;
use crate::base::files;
use crate::records::{Row, Run};

pub struct Csv;

impl Export for Csv {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        let columns = columns::all();
        files::replace(path, |file| {
            let mut writer = csv::Writer::from_writer(file);
            writer.write_record(columns.iter().map(|column| column.name))?;
            for record in run.records.iter().map(Row::to_record) {
                let cells = columns.iter().map(|column| (column.read)(&record));
                writer.write_record(cells.map(cell_text))?;
            }
            writer.flush()
        })
    }
}

fn cell_text(cell: Cell) -> String {
    match cell {
        Cell::Unknown => String::new(),
        Cell::Integer(number) => number.to_string(),
        Cell::Real(number) => format!("{number:?}"),
        Cell::Text(text) if needs_apostrophe(&text) => format!("'{text}"),
        Cell::Text(text) => text.into_owned(),
    }
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes
/// first. Text that starts with an apostrophe gets another, so that taking one off always restores
/// the text.
fn needs_apostrophe(text: &str) -> bool {
    text.starts_with(['\'', '\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@'])
}
