//! A sheet with a row for each record.

use rust_xlsxwriter::{Format, Worksheet, XlsxError};
use serde_json::Value;

use super::row_writer::RowWriter;
use crate::records::Row;
use crate::report::export::columns::{self, Cell};

pub fn fill<'a>(
    sheet: &mut Worksheet,
    records: impl Iterator<Item = Row<'a>>,
) -> Result<(), XlsxError> {
    let columns = columns::all();
    for (index, column) in (0..).zip(&columns) {
        let width = (column.name.len() as f64 + 4.0).max(12.0);
        sheet.set_column_width(index, width)?;
    }
    sheet.set_freeze_panes(1, 1)?;

    let mut writer = RowWriter::new(sheet);
    writer.write_heading(columns.iter().map(|column| column.name))?;
    let format = Format::new();
    for record in records.map(Row::to_record) {
        let cells = columns.iter().map(|column| (column.read)(&record));
        writer.write_row(cells.map(json_value), &format)?;
    }

    let last_row = writer.next_row - 1;
    let last_column = columns.len() as u16 - 1;
    sheet.autofilter(0, 0, last_row, last_column)?;
    Ok(())
}

fn json_value(cell: Cell) -> Value {
    match cell {
        Cell::Unknown => Value::Null,
        Cell::Integer(number) => number.into(),
        Cell::Real(number) => number.into(),
        Cell::Text(text) => text.into(),
    }
}
