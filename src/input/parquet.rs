//! Parquet rows as JSON Lines, so that every format reads them as it reads any other records.

use std::panic;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::file::{most_unpacked, too_large};
use crate::base::error::{Error, Result};

pub fn to_json_lines(bytes: Vec<u8>) -> Result<String> {
    // The reader panics on some damaged files, which are the user's to hear of as bad input.
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let read = panic::catch_unwind(|| read(bytes));
    panic::set_hook(hook);
    let read =
        read.unwrap_or_else(|_| Err(ParquetError::General("its layout makes no sense".into())));
    read.map_err(|error| {
        Error::input(format!("unreadable Parquet: {error}")).hint("was its download cut short?")
    })?
}

fn read(bytes: Vec<u8>) -> parquet::errors::Result<Result<String>> {
    let limit = most_unpacked(bytes.len());
    let reader = SerializedFileReader::new(Bytes::from(bytes))?;
    let mut lines = String::new();
    for row in reader.get_row_iter(None)? {
        lines += &row?.to_json_value().to_string();
        lines.push('\n');
        if lines.len() as u64 > limit {
            return Ok(Err(too_large(limit)));
        }
    }
    Ok(Ok(lines))
}
