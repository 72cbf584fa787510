//! Parquet rows as JSON Lines, so that every format reads them as it reads any other records.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use bytes::Bytes;
use parquet::column::reader::ColumnReader;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use parquet::schema::types::Type;
use serde_json::Value;

use super::size_limit::{max_unpacked_bytes, too_large};
use crate::base::error::{Error, Result};

thread_local! {
    /// Whether this thread is inside `without_panic`.
    static IS_CATCHING_PANICS: Cell<bool> = const { Cell::new(false) };
}

pub struct ParquetFile {
    reader: Box<dyn FileReader>,
    /// The most text that the file may unpack to.
    limit: u64,
}

/// A file's rows in order. A row group is unpacked only once its first row is asked for.
pub struct Rows<'a> {
    file: &'a ParquetFile,
    /// The top-level columns that are read, or None for all.
    columns: Option<&'a [&'a str]>,
    rows: RowIter<'a>,
    rows_read: u64,
    bytes_read: u64,
    checked: CheckedGroups,
}

/// What the row groups hold that have been measured so far.
#[derive(Default)]
struct CheckedGroups {
    groups: usize,
    rows: u64,
    values: u64,
    text_bytes: u64,
}

pub fn to_json_lines(bytes: Vec<u8>) -> Result<String> {
    ParquetFile::open(Bytes::from(bytes))?.rows(None)?.next_lines(usize::MAX)
}

impl ParquetFile {
    pub fn open(source: impl ChunkReader + 'static) -> Result<Self> {
        let limit = max_unpacked_bytes(source.len() as usize);
        let reader = without_panic(|| SerializedFileReader::new(source).map_err(unreadable))?;
        Ok(Self { reader: Box::new(reader), limit })
    }

    pub fn rows<'a>(&'a self, columns: Option<&'a [&'a str]>) -> Result<Rows<'a>> {
        let schema = self.reader.metadata().file_metadata().schema();
        let rows = without_panic(|| {
            let mut fields = schema.get_fields().to_vec();
            fields.retain(|field| is_among(field.name(), columns));
            let projection = Type::group_type_builder(schema.name()).with_fields(fields).build();
            self.reader.get_row_iter(Some(projection.map_err(unreadable)?)).map_err(unreadable)
        })?;
        let checked = CheckedGroups::default();
        Ok(Rows { file: self, columns, rows, rows_read: 0, bytes_read: 0, checked })
    }
}

fn is_among(name: &str, columns: Option<&[&str]>) -> bool {
    columns.is_none_or(|columns| columns.contains(&name))
}

/// The Parquet reader panics on some damaged files. The user should hear of those as bad input, so
/// the panic is caught and its message is not printed.
fn without_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    silence_caught_panics();
    let was_catching = IS_CATCHING_PANICS.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_CATCHING_PANICS.set(was_catching);
    match outcome {
        Ok(result) => result,
        Err(_) => Err(unreadable(ParquetError::General("its layout makes no sense".into()))),
    }
}

/// All threads share the panic hook, so it is set only once, and asks which thread has panicked.
fn silence_caught_panics() {
    static SET_HOOK: Once = Once::new();
    SET_HOOK.call_once(|| {
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CATCHING_PANICS.get() {
                usual_hook(info);
            }
        }));
    });
}

impl Rows<'_> {
    /// Gives a line for each of the next `count` rows, or for as many as are left.
    pub fn next_lines(&mut self, count: usize) -> Result<String> {
        without_panic(|| {
            let mut lines = String::new();
            for _ in 0..count {
                let Some(line) = self.next_line()? else { break };
                lines += &line;
                lines.push('\n');
            }
            Ok(lines)
        })
    }

    fn next_line(&mut self) -> Result<Option<String>> {
        let ParquetFile { reader, limit } = self.file;
        while self.checked.rows <= self.rows_read && self.checked.groups < reader.num_row_groups() {
            self.check_next_group()?;
        }
        let Some(row) = self.rows.next() else { return Ok(None) };
        let line = row_json(&row.map_err(unreadable)?).to_string();
        self.rows_read += 1;
        self.bytes_read += line.len() as u64 + 1;
        if self.bytes_read > *limit {
            return Err(too_large(*limit));
        }
        Ok(Some(line))
    }

    /// The row reader makes a whole row before its size can be seen, and one row can name the same
    /// long text any number of times. So the columns are measured first, which copies no text.
    fn check_next_group(&mut self) -> Result<()> {
        /// A value takes about this much as JSON with its key, even if it is empty.
        const BYTES_PER_VALUE: u64 = 16;
        const ROWS_AT_ONCE: usize = 256;
        let ParquetFile { reader, limit } = self.file;
        let checked = &mut self.checked;
        let group = reader.get_row_group(checked.groups).map_err(unreadable)?;
        checked.groups += 1;
        checked.rows += group.metadata().num_rows().max(0) as u64;
        for (column, about) in group.metadata().columns().iter().enumerate() {
            if !is_among(&about.column_path().parts()[0], self.columns) {
                continue;
            }
            for page in group.get_column_page_reader(column).map_err(unreadable)? {
                checked.values += u64::from(page.map_err(unreadable)?.num_values());
                if checked.values * BYTES_PER_VALUE > *limit {
                    return Err(too_large(*limit));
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
                checked.text_bytes += values.iter().map(|value| value.len() as u64).sum::<u64>();
                if checked.text_bytes > *limit {
                    return Err(too_large(*limit));
                }
            }
        }
        Ok(())
    }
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

fn unreadable(error: ParquetError) -> Error {
    Error::input(format!("unreadable Parquet: {error}")).hint("was its download cut short?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_reading_thread_is_silenced_and_only_while_it_reads() {
        let is_silenced = || IS_CATCHING_PANICS.get();
        let own_and_other = || Ok([is_silenced(), std::thread::spawn(is_silenced).join().unwrap()]);
        assert_eq!(without_panic(own_and_other).unwrap(), [true, false]);
        assert!(without_panic::<()>(|| panic!("damaged")).is_err());
        assert!(!is_silenced());
    }
}
