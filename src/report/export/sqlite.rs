//! `requests.sqlite`, with the tables `requests` and `payloads`. Values are only ever bound.

use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{Connection, params, params_from_iter};

use super::columns::{self, Cell, Column, ColumnKind};
use super::interface::Export;
use crate::analysis::Summary;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::records::{Payload, RecordTable, Row, Run, for_each_payload};

/// The statements that start the database. It is a draft until it is renamed, so it needs no
/// journal.
const BEGIN: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
    CREATE TABLE payloads (conversation_id TEXT, turn INTEGER, attempt INTEGER,
        request TEXT, response TEXT, answer TEXT, chunk_times_ms TEXT);";

pub struct Sqlite;

impl Export for Sqlite {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        let cannot_write = |error: rusqlite::Error| {
            Error::system(format!("cannot write {}: {error}", path.display()))
        };
        files::replace_by_name(path, |draft| {
            let database = Connection::open(draft).map_err(cannot_write)?;
            database.execute_batch(BEGIN).map_err(cannot_write)?;
            add_records(&database, &run.records).map_err(cannot_write)?;
            for folder in &run.folders {
                for_each_payload(folder, |payload| {
                    add_payload(&database, &payload).map_err(cannot_write)
                })?;
            }
            database.execute_batch("COMMIT").map_err(cannot_write)
        })
    }
}

fn add_records(database: &Connection, records: &RecordTable) -> rusqlite::Result<()> {
    let columns = columns::all();
    let declarations: Vec<String> = columns.iter().map(declaration).collect();
    database.execute_batch(&format!("CREATE TABLE requests ({})", declarations.join(", ")))?;

    let placeholders = vec!["?"; columns.len()].join(", ");
    let mut insert = database.prepare(&format!("INSERT INTO requests VALUES ({placeholders})"))?;
    for record in records.iter().map(Row::to_record) {
        let cells = columns.iter().map(|column| (column.read)(&record));
        insert.execute(params_from_iter(cells.map(sql_value)))?;
    }
    Ok(())
}

fn declaration(column: &Column) -> String {
    let sql_type = match column.kind {
        ColumnKind::Integer => "INTEGER",
        ColumnKind::Real => "REAL",
        ColumnKind::Text => "TEXT",
    };
    format!("{} {sql_type}", column.name)
}

fn sql_value(cell: Cell) -> Value {
    match cell {
        Cell::Unknown => Value::Null,
        Cell::Integer(number) => Value::Integer(number),
        Cell::Real(number) => Value::Real(number),
        Cell::Text(text) => Value::Text(text.into_owned()),
    }
}

fn add_payload(database: &Connection, payload: &Payload) -> rusqlite::Result<()> {
    // This pattern does not compile if a field is left out.
    let Payload { conversation_id, turn, attempt, request, response, answer, chunk_times_ms } =
        payload;
    let chunk_times = serde_json::json!(chunk_times_ms).to_string();
    let values = params![conversation_id, turn, attempt, request, response, answer, chunk_times];
    database.execute("INSERT INTO payloads VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
    Ok(())
}
