//! Reading and writing the JSON, and the JSON lines, that a run folder's files hold.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let json = fs::read(path).map_err(|error| cannot_read(path, &error))?;
    serde_json::from_slice(&json).map_err(|error| damaged(path, &error))
}

pub(super) fn damaged(path: &Path, error: &serde_json::Error) -> Error {
    Error::input(format!("{} is damaged: {error}", path.display()))
}

pub(super) fn parse_line<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    // Checking a whole line for UTF-8 is quicker than checking each of its strings.
    match str::from_utf8(line) {
        Ok(text) => serde_json::from_str(text),
        Err(_) => serde_json::from_slice(line),
    }
}

pub(super) fn write_lines(writer: &mut impl Write, items: &[impl Serialize]) -> io::Result<()> {
    for item in items {
        serde_json::to_writer(&mut *writer, item)?;
        writer.write_all(b"\n")?;
    }
    Ok(())
}
