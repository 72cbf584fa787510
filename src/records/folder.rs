//! Writing a run folder as the run goes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{ExportFormat, Histograms, Payload, Record, RunInfo, Scrape};
use crate::base::error::{Error, Result};
use crate::base::files::{self, cannot_write};
use crate::prefix::Prefixes;

pub(super) const INFO_FILE: &str = "run.json";
pub(super) const RECORDS_FILE: &str = "requests.jsonl";
pub(super) const HISTOGRAMS_FILE: &str = "histograms.json";
pub(super) const PREFIXES_FILE: &str = "prefixes.json";
pub(super) const METRICS_FILE: &str = "metrics.jsonl";
pub(super) const PAYLOADS_FILE: &str = "payloads.jsonl";
pub const REPORT_FILE: &str = "report.html";
pub const SUMMARY_FILE: &str = "summary.json";
pub(super) const SWEEP_FILE: &str = "sweep.json";
pub const DETERMINISM_FILE: &str = "determinism.json";
pub const SERVER_LOG_FILE: &str = "server.log";
pub const MEETING_FOLDER: &str = "meeting";
pub(super) const DEFAULT_PARENT: &str = "convbench-runs";

pub struct RunFolder {
    pub path: PathBuf,
    records: File,
}

impl RunFolder {
    /// Finds out whether `make` and `claim` would work, and leaves nothing behind.
    pub fn check(chosen: Option<&Path>) -> Result<()> {
        let path = chosen.unwrap_or(Path::new(DEFAULT_PARENT));
        let has_records =
            path.join(RECORDS_FILE).exists() || !super::shards::folders_in(path).is_empty();
        if chosen.is_some() && (has_records || Self::has_own_results(path)) {
            return Err(holds_a_run(path));
        }
        let nearest = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
        tempfile::tempdir_in(nearest).map(drop).map_err(|error| cannot_create(path, &error))
    }

    /// As against those that were merged from its shards.
    pub fn has_own_results(path: &Path) -> bool {
        [INFO_FILE, DETERMINISM_FILE, SWEEP_FILE].iter().any(|name| path.join(name).exists())
    }

    /// Whether the path is one of the files that a run in `folder` writes.
    pub fn owns(folder: &Path, path: &Path) -> bool {
        let names = [
            INFO_FILE,
            RECORDS_FILE,
            HISTOGRAMS_FILE,
            PREFIXES_FILE,
            METRICS_FILE,
            PAYLOADS_FILE,
            SUMMARY_FILE,
            REPORT_FILE,
            SERVER_LOG_FILE,
        ];
        names
            .into_iter()
            .chain(ExportFormat::ALL.map(ExportFormat::file_name))
            .any(|name| files::resolve(&folder.join(name)) == files::resolve(path))
    }

    /// Makes the folder. Without a chosen path, it is named after the time and the run's name.
    pub fn make(chosen: Option<&Path>, name: Option<&str>) -> Result<PathBuf> {
        let parent = chosen.unwrap_or(Path::new(DEFAULT_PARENT));
        fs::create_dir_all(parent).map_err(|error| cannot_create(parent, &error))?;
        if let Some(chosen) = chosen {
            return Ok(chosen.to_owned());
        }
        let time = jiff::ZonedDateTime::now().strftime("%Y-%m-%d_%H-%M-%S").to_string();
        let is_safe = |c: char| c.is_alphanumeric() || "-_.".contains(c);
        let label =
            name.map_or(String::new(), |name| format!("-{}", name.replace(|c| !is_safe(c), "-")));
        let (mut path, mut number) = (parent.join(format!("{time}{label}")), 1);
        while let Err(error) = fs::create_dir(&path) {
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(cannot_create(&path, &error));
            }
            number += 1;
            path = parent.join(format!("{time}{label}-{number}"));
        }
        Ok(path)
    }

    /// Whoever creates the records' file owns the folder, even when two runs start together.
    pub fn claim(path: PathBuf) -> Result<Self> {
        match File::create_new(path.join(RECORDS_FILE)) {
            Ok(records) => Ok(Self { path, records }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Err(holds_a_run(&path)),
            Err(error) => Err(cannot_create(&path, &error)),
        }
    }

    pub fn write_info(&self, info: &RunInfo) -> Result<()> {
        files::replace_with_json(&self.path.join(INFO_FILE), info)
    }

    pub fn write_histograms(&self, histograms: &Histograms) -> Result<()> {
        self.write_compactly(HISTOGRAMS_FILE, histograms)
    }

    pub fn write_prefixes(&self, prefixes: &Prefixes) -> Result<()> {
        self.write_compactly(PREFIXES_FILE, prefixes)
    }

    fn write_compactly(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::replace(&self.path.join(name), |writer| Ok(serde_json::to_writer(writer, value)?))
    }

    pub fn append_scrapes(&self, scrapes: &[Scrape]) -> Result<()> {
        self.append_to(METRICS_FILE, scrapes)
    }

    pub fn append_payloads(&self, payloads: &[Payload]) -> Result<()> {
        self.append_to(PAYLOADS_FILE, payloads)
    }

    fn append_to(&self, name: &str, items: &[impl Serialize]) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let path = self.path.join(name);
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|file| append_lines(&file, items))
            .map_err(|error| cannot_write(&path, &error))
    }

    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        append_lines(&self.records, records)
            .map_err(|error| cannot_write(&self.path.join(RECORDS_FILE), &error))
    }
}

/// Replaces those that were appended, or writes those of several shards.
pub fn write_records(folder: &Path, records: &[Record]) -> Result<()> {
    files::replace(&folder.join(RECORDS_FILE), |writer| write_lines(writer, records))
}

/// One unbuffered write, so that the lines outlive a kill.
fn append_lines(mut file: &File, items: &[impl Serialize]) -> io::Result<()> {
    let mut lines = Vec::new();
    write_lines(&mut lines, items)?;
    file.write_all(&lines)
}

fn write_lines(writer: &mut impl Write, records: &[impl Serialize]) -> io::Result<()> {
    records.iter().try_for_each(|record| {
        serde_json::to_writer(&mut *writer, record)?;
        writer.write_all(b"\n")
    })
}

fn holds_a_run(path: &Path) -> Error {
    Error::usage(format!("--out-dir: {} already holds a run", path.display()))
        .hint("name another folder, or leave --out-dir out to get a new one")
}

fn cannot_create(path: &Path, error: &io::Error) -> Error {
    Error::usage(cannot_write(path, error).message)
        .at("--out-dir")
        .hint("name a folder that you may write to")
}
