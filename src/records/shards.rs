//! Where the shards of a run keep their folders, and what each says of itself.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::shard::Shard;

const FOLDER_PREFIX: &str = "shard-";
pub const MOST_SHARDS: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardInfo {
    #[serde(flatten)]
    pub shard: Shard,
    /// It is the same in all shards of a run, and in no other.
    pub run_id: String,
    pub host: String,
    /// The shard's clock was at least this far behind another shard's.
    pub clock_behind_ms: f64,
}

pub fn shard_folder(out_dir: &Path, shard: Shard) -> PathBuf {
    out_dir.join(format!("{FOLDER_PREFIX}{}", shard.index))
}

pub(super) fn shard_folders_in(folder: &Path) -> Vec<PathBuf> {
    let is_shard = |name: &str| {
        name.strip_prefix(FOLDER_PREFIX).is_some_and(|index| index.parse::<usize>().is_ok())
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_shard))
        .map(|entry| entry.path())
        .collect()
}
