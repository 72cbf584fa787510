//! The files that shards leave for each other.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;
use crate::base::text::name_of;
use crate::records::Fingerprint;

/// The kinds of note. Each shard posts those from `Planned` to `Done` in this order.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Barrier {
    Planned,
    Ready,
    Warmup,
    WarmedUp,
    Measure,
    Done,
    /// The shard has given up, which it may do at any time. The note gives the reason.
    Quit,
    /// A second shard was started with the same index, and that one posted this note.
    Doubled,
    /// This file is not a note. Creating it claims the index, and it then holds the heartbeat.
    Alive,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ShardNote {
    /// When the note was posted, by its own machine's wall clock.
    pub unix_ns: i64,
    pub host: String,
    /// In a `Planned` note, the settings that all shards must share.
    #[serde(rename = "terms")]
    pub fingerprint: Option<Fingerprint>,
    /// In a `Quit` note, why the shard gave up.
    pub reason: String,
}

/// Which files were in the shards' folder at one moment.
pub struct Listing {
    file_names: HashSet<String>,
}

impl Listing {
    pub fn of(folder: &Path) -> Result<Self> {
        let entries = fs::read_dir(folder)
            .map_err(|error| Error::system(cannot_read(folder, &error).message))?;
        let file_names =
            entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        Ok(Self { file_names })
    }

    pub fn has(&self, index: usize, point: Barrier) -> bool {
        self.file_names.contains(&file_name(index, point))
    }

    /// The indexes of the shards that have posted this kind of note, in no particular order.
    pub fn shards_at(&self, point: Barrier) -> impl Iterator<Item = usize> {
        let extension = format!(".{}", name_of(&point));
        self.file_names.iter().filter_map(move |name| name.strip_suffix(&extension)?.parse().ok())
    }
}

pub fn file_name(index: usize, point: Barrier) -> String {
    format!("{index}.{}", name_of(&point))
}
