//! `requests.sqlite`, with the tables `requests` and `payloads`. Values are only ever bound.

use std::path::Path;

use rusqlite::types::Value;
use rusqlite::{Connection, params, params_from_iter};

use super::Export;
use super::columns::{self, Cell, Column, Kind};
use crate::analysis::Summary;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::records::{Payload, Record, Run, for_each_payload};

/// It is a draft until it is renamed, so it needs no journal.
const BEGIN: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
    CREATE TABLE payloads (conversation_id TEXT, turn INTEGER, attempt INTEGER,
        request TEXT, response TEXT, answer TEXT, chunk_times_ms TEXT);";

pub struct Sqlite;

fn value(cell: Cell) -> Value {
    match cell {
        Cell::Unknown => Value::Null,
        Cell::Whole(number) => number.into(),
        Cell::Real(number) => number.into(),
        Cell::Text(text) => text.into_owned().into(),
    }
}

impl Export for Sqlite {
    fn write(&self, path: &Path, run: &Run, _: &Summary) -> Result<()> {
        let failed = |error: rusqlite::Error| {
            Error::system(format!("cannot write {}: {error}", path.display()))
        };
        files::replace_by_name(path, |draft| {
            let database = Connection::open(draft).map_err(failed)?;
            database
                .execute_batch(BEGIN)
                .and_then(|()| add_records(&database, &run.records))
                .map_err(failed)?;
            for folder in &run.folders {
                for_each_payload(folder, |payload| {
                    add_payload(&database, payload).map_err(failed)
                })?;
            }
            database.execute_batch("COMMIT").map_err(failed)
        })
    }
}

fn add_records(database: &Connection, records: &[Record]) -> rusqlite::Result<()> {
    let columns = columns::all();
    let declared = |Column { name, kind, .. }: &Column| match kind {
        Kind::Whole => format!("{name} INTEGER"),
        Kind::Real => format!("{name} REAL"),
        Kind::Text => format!("{name} TEXT"),
    };
    database.execute_batch(&format!(
        "CREATE TABLE requests ({})",
        Vec::from_iter(columns.iter().map(declared)).join(", ")
    ))?;
    let mut insert = database.prepare(&format!(
        "INSERT INTO requests VALUES ({})",
        vec!["?"; columns.len()].join(", ")
    ))?;
    records.iter().try_for_each(|record| {
        insert
            .execute(params_from_iter(columns.iter().map(|column| value((column.read)(record)))))
            .map(drop)
    })
}

fn add_payload(database: &Connection, payload: Payload) -> rusqlite::Result<()> {
    let Payload { conversation_id, turn, attempt, request, response, answer, chunk_times_ms } =
        payload;
    let values = params![
        conversation_id,
        turn,
        attempt,
        request,
        response,
        answer,
        serde_json::json!(chunk_times_ms).to_string()
    ];
    database.execute("INSERT INTO payloads VALUES (?, ?, ?, ?, ?, ?, ?)", values).map(drop)
}
