//! Filling a sheet row by row, from the top down.

use rust_xlsxwriter::{Format, FormatBorder, Worksheet, XlsxError};
use serde_json::Value;

use crate::report::settings::plain;

/// A cell holds 32,767 UTF-16 units, and a character may take two.
const MOST_CELL_CHARS: usize = 16_000;

pub fn heading_format() -> Format {
    Format::new().set_bold().set_border_bottom(FormatBorder::Thin)
}

pub struct RowWriter<'a> {
    pub sheet: &'a mut Worksheet,
    /// The row that is written next, counted from 0.
    pub next_row: u32,
}

impl<'a> RowWriter<'a> {
    pub fn new(sheet: &'a mut Worksheet) -> Self {
        Self { sheet, next_row: 0 }
    }

    pub fn skip_row(&mut self) {
        self.next_row += 1;
    }

    pub fn write_heading<'t>(
        &mut self,
        titles: impl IntoIterator<Item = &'t str>,
    ) -> Result<(), XlsxError> {
        self.write_row(titles.into_iter().map(Value::from), &heading_format())
    }

    /// Writes numbers as numbers and other values as text. A null leaves its cell as it is.
    pub fn write_row(
        &mut self,
        values: impl IntoIterator<Item = Value>,
        format: &Format,
    ) -> Result<(), XlsxError> {
        for (column, value) in (0..).zip(values) {
            if let Some(number) = value.as_f64() {
                self.sheet.write_number_with_format(self.next_row, column, number, format)?;
            } else if !value.is_null() {
                let text: String = plain(&value).chars().take(MOST_CELL_CHARS).collect();
                self.sheet.write_string_with_format(self.next_row, column, text, format)?;
            }
        }
        self.next_row += 1;
        Ok(())
    }
}
