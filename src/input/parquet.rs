//! Parquet rows as JSON Lines, so that every format reads them as it reads any other records.

use std::panic;

use bytes::Bytes;
use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use parquet::record::{Field, Row};
use serde_json::Value;

use super::size_limit::{max_unpacked_bytes, too_large};
use crate::base::error::{Error, Result};

pub fn to_json_lines(bytes: Vec<u8>) -> Result<String> {
    // The Parquet reader panics on some damaged files. The user should hear of those as bad input,
    // so the panic is caught and its message is not printed.
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(|| read_rows(bytes));
    panic::set_hook(usual_hook);
    match outcome {
        Ok(lines) => lines,
        Err(_) => Err(unreadable(ParquetError::General("its layout makes no sense".into()))),
    }
}

fn read_rows(bytes: Vec<u8>) -> Result<String> {
    let limit = max_unpacked_bytes(bytes.len());
    let reader = SerializedFileReader::new(Bytes::from(bytes)).map_err(unreadable)?;
    check_unpacked_size(&reader, limit)?;
    let mut lines = String::new();
    for row in reader.get_row_iter(None).map_err(unreadable)? {
        let row = row.map_err(unreadable)?;
        lines += &row_json(&row).to_string();
        lines.push('\n');
        if lines.len() as u64 > limit {
            return Err(too_large(limit));
        }
    }
    Ok(lines)
}

fn row_json(row: &Row) -> Value {
    row.get_column_iter().map(|(name, field)| (name.as_str(), field_json(field))).collect()
}

/// Some writers give text the binary type, which would otherwise come out in base64.
fn field_json(field: &Field) -> Value {
    match field {
        Field::Bytes(bytes) => bytes.as_utf8().map_or_else(|_| field.to_json_value(), Value::from),
        Field::Group(row) => row_json(row),
        Field::ListInternal(list) => list.elements().iter().map(field_json).collect(),
        other => other.to_json_value(),
    }
}

/// The row reader makes a whole row before its size can be seen, and one row can name the same long
/// text any number of times. So the columns are measured first, which copies no text.
fn check_unpacked_size(reader: &impl FileReader, limit: u64) -> Result<()> {
    /// A value takes about this much as JSON with its key, even if it is empty.
    const BYTES_PER_VALUE: u64 = 16;
    const ROWS_AT_ONCE: usize = 256;
    let mut values_in_all = 0;
    let mut text_bytes = 0;
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group).map_err(unreadable)?;
        for column in 0..group.num_columns() {
            for page in group.get_column_page_reader(column).map_err(unreadable)? {
                values_in_all += u64::from(page.map_err(unreadable)?.num_values());
                if values_in_all * BYTES_PER_VALUE > limit {
                    return Err(too_large(limit));
                }
            }
            let column = group.get_column_reader(column).map_err(unreadable)?;
            let ColumnReader::ByteArrayColumnReader(mut texts) = column else { continue };
            loop {
                let mut values = Vec::new();
                let (rows, ..) = texts
                    .read_records(
                        ROWS_AT_ONCE,
                        Some(&mut Vec::new()),
                        Some(&mut Vec::new()),
                        &mut values,
                    )
                    .map_err(unreadable)?;
                if rows == 0 {
                    break;
                }
                text_bytes += values.iter().map(|value| value.len() as u64).sum::<u64>();
                if text_bytes > limit {
                    return Err(too_large(limit));
                }
            }
        }
    }
    Ok(())
}

fn unreadable(error: ParquetError) -> Error {
    Error::input(format!("unreadable Parquet: {error}")).hint("was its download cut short?")
}
