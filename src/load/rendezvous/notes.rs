//! The files that shards leave for each other.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;
use crate::base::text::name_of;
use crate::records::Fingerprint;

/// The kinds of note. Each shard posts those of the points in this order.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Point {
    Planned,
    Ready,
    Warmup,
    WarmedUp,
    Measure,
    Done,
    /// At any time, with the reason.
    Quit,
    /// By a second shard of the same index.
    Doubled,
    /// No note, but a file that claims the index and then changes every second.
    Alive,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Note {
    pub unix_ns: i64,
    pub host: String,
    pub terms: Option<Fingerprint>,
    pub reason: String,
}

/// The names in the folder.
pub struct Listing(HashSet<String>);

impl Listing {
    pub fn of(folder: &Path) -> Result<Self> {
        let entries = fs::read_dir(folder)
            .map_err(|error| Error::system(cannot_read(folder, &error).message))?;
        Ok(Self(
            entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect(),
        ))
    }

    pub fn has(&self, index: usize, point: Point) -> bool {
        self.0.contains(&file_name(index, point))
    }

    pub fn posters(&self, point: Point) -> impl Iterator<Item = usize> {
        let ending = format!(".{}", name_of(&point));
        self.0.iter().filter_map(move |name| name.strip_suffix(&ending)?.parse().ok())
    }
}

pub fn file_name(index: usize, point: Point) -> String {
    format!("{index}.{}", name_of(&point))
}
