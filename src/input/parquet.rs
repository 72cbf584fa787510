//! Parquet rows as JSON Lines, so that every format reads them as it reads any other records.

use std::panic;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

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
    let mut lines = String::new();
    for row in reader.get_row_iter(None).map_err(unreadable)? {
        let row = row.map_err(unreadable)?;
        lines += &row.to_json_value().to_string();
        lines.push('\n');
        if lines.len() as u64 > limit {
            return Err(too_large(limit));
        }
    }
    Ok(lines)
}

fn unreadable(error: ParquetError) -> Error {
    Error::input(format!("unreadable Parquet: {error}")).hint("was its download cut short?")
}
