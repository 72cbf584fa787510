//! `requests.parquet`

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use super::Export;
use super::columns::{self, Cell, Column, Kind};
use crate::analysis::Summary;
use crate::base::error::Result;
use crate::base::files;
use crate::records::{Record, Run};

const ROWS_PER_GROUP: usize = 1 << 16;

pub struct Parquet;

impl Export for Parquet {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        files::replace(path, |file| write(file, &run.records).map_err(io::Error::other))
    }
}

fn write(file: impl Write + Send, records: &[Record]) -> parquet::errors::Result<()> {
    let columns = columns::all();
    let declared = |Column { name, kind, .. }: &Column| match kind {
        Kind::Whole => format!("OPTIONAL INT64 {name};"),
        Kind::Real => format!("OPTIONAL DOUBLE {name};"),
        Kind::Text => format!("OPTIONAL BYTE_ARRAY {name} (STRING);"),
    };
    let schema = parse_message_type(&format!(
        "message requests {{ {} }}",
        String::from_iter(columns.iter().map(declared))
    ))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut writer = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))?;
    for rows in records.chunks(ROWS_PER_GROUP) {
        let mut group = writer.next_row_group()?;
        for column in &columns {
            let (out, cells) = (
                group.next_column()?.expect("the schema has every column"),
                rows.iter().map(column.read),
            );
            match column.kind {
                Kind::Whole => write_column::<Int64Type>(
                    out,
                    cells.map(
                        |cell| if let Cell::Whole(number) = cell { Some(number) } else { None },
                    ),
                ),
                Kind::Real => write_column::<DoubleType>(
                    out,
                    cells.map(
                        |cell| if let Cell::Real(number) = cell { Some(number) } else { None },
                    ),
                ),
                Kind::Text => write_column::<ByteArrayType>(
                    out,
                    cells.map(|cell| {
                        if let Cell::Text(text) = cell {
                            Some(ByteArray::from(&*text))
                        } else {
                            None
                        }
                    }),
                ),
            }?;
        }
        group.close()?;
    }
    writer.close().map(drop)
}

fn write_column<T: DataType>(
    mut out: SerializedColumnWriter,
    values: impl Iterator<Item = Option<T::T>>,
) -> parquet::errors::Result<()> {
    let mut is_present = Vec::new();
    let present: Vec<T::T> =
        values.inspect(|value| is_present.push(value.is_some().into())).flatten().collect();
    out.typed::<T>().write_batch(&present, Some(&is_present), None)?;
    out.close()
}
