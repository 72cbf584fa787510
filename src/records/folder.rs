//! The names of a run folder's files, and making such a folder.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::shards::shard_folders_in;
use crate::base::error::{Error, Result};
use crate::base::files::{self, cannot_write};

pub(super) const INFO_FILE: &str = "run.json";
pub(super) const RECORDS_FILE: &str = "requests.jsonl";
pub(super) const HISTOGRAMS_FILE: &str = "histograms.json";
pub(super) const PREFIXES_FILE: &str = "prefixes.json";
pub(super) const METRICS_FILE: &str = "metrics.jsonl";
pub(super) const PAYLOADS_FILE: &str = "payloads.jsonl";
pub(super) const UNAUDITED_FOLDER: &str = "unaudited";
pub const REPORT_FILE: &str = "report.html";
pub const SUMMARY_FILE: &str = "summary.json";
pub(super) const SWEEP_FILE: &str = "sweep.json";
pub const DETERMINISM_FILE: &str = "determinism.json";
pub const SERVER_LOG_FILE: &str = "server.log";
pub const RENDEZVOUS_FOLDER: &str = "meeting";
pub(super) const DEFAULT_PARENT: &str = "convbench-runs";

/// A further form of the records, written in the run folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ExportFormat {
    /// `requests.csv`
    Csv,
    /// `requests.parquet`
    Parquet,
    /// `requests.sqlite`
    Sqlite,
    /// `statistics.xlsx`
    Xlsx,
}

impl ExportFormat {
    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::Csv => "requests.csv",
            Self::Parquet => "requests.parquet",
            Self::Sqlite => "requests.sqlite",
            Self::Xlsx => "statistics.xlsx",
        }
    }
}

/// Questions about a folder that holds a run, or is to hold one.
pub struct RunFolder;

impl RunFolder {
    /// Finds out whether a run could be written there, and leaves nothing behind.
    pub fn check(chosen: Option<&Path>) -> Result<()> {
        if let Some(path) = chosen {
            let has_records =
                path.join(RECORDS_FILE).exists() || !shard_folders_in(path).is_empty();
            if has_records || Self::has_own_results(path) {
                return Err(holds_a_run(path));
            }
        }
        let path = chosen.unwrap_or(Path::new(DEFAULT_PARENT));
        let nearest = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
        tempfile::tempdir_in(nearest).map_err(|error| cannot_create(path, &error))?;
        Ok(())
    }

    /// Results that were merged from the shards in a folder are not its own.
    pub fn has_own_results(path: &Path) -> bool {
        [INFO_FILE, DETERMINISM_FILE, SWEEP_FILE].iter().any(|name| path.join(name).exists())
    }

    /// Whether the path is one of the files that a run in `folder` writes.
    pub fn owns(folder: &Path, path: &Path) -> bool {
        let mut names = vec![
            INFO_FILE,
            RECORDS_FILE,
            HISTOGRAMS_FILE,
            PREFIXES_FILE,
            METRICS_FILE,
            PAYLOADS_FILE,
            UNAUDITED_FOLDER,
            SUMMARY_FILE,
            REPORT_FILE,
            SERVER_LOG_FILE,
        ];
        names.extend(ExportFormat::VARIANTS.iter().map(|format| format.file_name()));
        let path = files::resolve(path);
        names.iter().any(|name| files::resolve(&folder.join(name)) == path)
    }

    /// Makes the folder. Without a chosen path, it is named after the time and the run's name.
    pub fn make(chosen: Option<&Path>, name: Option<&str>) -> Result<PathBuf> {
        let parent = chosen.unwrap_or(Path::new(DEFAULT_PARENT));
        fs::create_dir_all(parent).map_err(|error| cannot_create(parent, &error))?;
        if let Some(chosen) = chosen {
            return Ok(chosen.to_owned());
        }
        let mut stem = jiff::ZonedDateTime::now().strftime("%Y-%m-%d_%H-%M-%S").to_string();
        if let Some(name) = name {
            let is_safe = |c: char| c.is_alphanumeric() || "-_.".contains(c);
            stem += &format!("-{}", name.replace(|c| !is_safe(c), "-"));
        }
        let mut path = parent.join(&stem);
        let mut number = 1;
        while let Err(error) = fs::create_dir(&path) {
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(cannot_create(&path, &error));
            }
            number += 1;
            path = parent.join(format!("{stem}-{number}"));
        }
        Ok(path)
    }
}

pub(super) fn holds_a_run(path: &Path) -> Error {
    Error::usage(format!("--out-dir: {} already holds a run", path.display()))
        .hint("name another folder, or leave --out-dir out to get a new one")
}

pub(super) fn cannot_create(path: &Path, error: &io::Error) -> Error {
    Error::usage(cannot_write(path, error).message)
        .at("--out-dir")
        .hint("name a folder that you may write to")
}
