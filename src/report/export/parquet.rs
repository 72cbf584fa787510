//! `requests.parquet`, with a row for each record.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use super::columns::{self, Cell, Column, ColumnKind};
use super::interface::Export;
use crate::analysis::Summary;
use crate::base::error::Result;
use crate::base::files;
use crate::records::{Record, RecordTable, Row, Run};

const ROWS_PER_GROUP: usize = 1 << 16;

pub struct Parquet;

impl Export for Parquet {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        files::replace(path, |file| write_file(file, &run.records).map_err(io::Error::other))
    }
}

fn write_file(file: impl Write + Send, records: &RecordTable) -> ParquetResult<()> {
    let columns = columns::all();
    let declarations: String = columns.iter().map(declaration).collect();
    let schema = parse_message_type(&format!("message requests {{ {declarations} }}"))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))?;
    for first in (0..records.len()).step_by(ROWS_PER_GROUP) {
        let rows: Vec<Record> = records.part(first, ROWS_PER_GROUP).map(Row::to_record).collect();
        let mut group = writer.next_row_group()?;
        for column in &columns {
            let out = group.next_column()?.expect("the schema has every column");
            let cells = rows.iter().map(column.read);
            match column.kind {
                ColumnKind::Integer => write_column::<Int64Type>(out, cells.map(as_integer))?,
                ColumnKind::Real => write_column::<DoubleType>(out, cells.map(as_real))?,
                ColumnKind::Text => write_column::<ByteArrayType>(out, cells.map(as_bytes))?,
            }
        }
        group.close()?;
    }
    writer.close()?;
    Ok(())
}

fn declaration(column: &Column) -> String {
    let name = column.name;
    match column.kind {
        ColumnKind::Integer => format!("OPTIONAL INT64 {name};"),
        ColumnKind::Real => format!("OPTIONAL DOUBLE {name};"),
        ColumnKind::Text => format!("OPTIONAL BYTE_ARRAY {name} (STRING);"),
    }
}

fn as_integer(cell: Cell) -> Option<i64> {
    match cell {
        Cell::Integer(number) => Some(number),
        _ => None,
    }
}

fn as_real(cell: Cell) -> Option<f64> {
    match cell {
        Cell::Real(number) => Some(number),
        _ => None,
    }
}

fn as_bytes(cell: Cell) -> Option<ByteArray> {
    match cell {
        Cell::Text(text) => Some(ByteArray::from(&*text)),
        _ => None,
    }
}

/// Writes an optional column. Parquet takes only the values that are present, and for each row a
/// definition level, which is 1 if the row has a value and 0 if it is null.
fn write_column<T: DataType>(
    mut out: SerializedColumnWriter,
    values: impl Iterator<Item = Option<T::T>>,
) -> ParquetResult<()> {
    let mut present = Vec::new();
    let mut definition_levels = Vec::new();
    for value in values {
        if let Some(value) = value {
            present.push(value);
            definition_levels.push(1);
        } else {
            definition_levels.push(0);
        }
    }
    out.typed::<T>().write_batch(&present, Some(&definition_levels), None)?;
    out.close()
}
