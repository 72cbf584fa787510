//! Writing a run folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::folder::{
    HISTOGRAMS_FILE, INFO_FILE, METRICS_FILE, PAYLOADS_FILE, PREFIXES_FILE, RECORDS_FILE,
    cannot_create, holds_a_run,
};
use super::histogram::Histograms;
use super::json::write_lines;
use super::line_log::LineLog;
use super::payload::Payload;
use super::reading::{Run, parse_lines, read_scrapes};
use super::record::Record;
use super::run_info::RunInfo;
use super::scrape::Scrape;
use super::table::{RecordTable, Row};
use super::unaudited::{AuditSetup, Unaudited};
use crate::base::error::Result;
use crate::base::files::{self, cannot_write};
use crate::prefix::Prefixes;

/// The files that a load appends to.
pub struct RunWriter {
    pub folder: PathBuf,
    pub records: LineLog,
    pub unaudited: Unaudited,
}

impl RunWriter {
    /// Whoever creates the records' file owns the folder, even when two runs start together.
    pub fn claim(folder: PathBuf, setup: AuditSetup) -> Result<Self> {
        let records = match LineLog::create(&folder.join(RECORDS_FILE), 0o666) {
            Ok(records) => records,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(holds_a_run(&folder));
            }
            Err(error) => return Err(cannot_create(&folder, &error)),
        };
        let unaudited = Unaudited::create(&folder, setup)?;
        Ok(Self { folder, records, unaudited })
    }

    /// Gives the folder up when no request has been sent, so that another try can use it.
    pub fn release(&self) {
        Unaudited::remove_from(&self.folder);
        let _ = fs::remove_file(self.folder.join(RECORDS_FILE));
    }

    pub fn append_scrapes(&self, scrapes: &[Scrape]) -> Result<()> {
        append_lines(&self.folder.join(METRICS_FILE), scrapes)
    }

    pub fn append_payloads(&self, payloads: &[Payload]) -> Result<()> {
        append_lines(&self.folder.join(PAYLOADS_FILE), payloads)
    }

    /// Reads back what the load has appended. The rest is passed in, since a full disk may have
    /// kept it from being written.
    pub fn read_back(&self, info: RunInfo, histograms: Histograms) -> Result<Run> {
        let records =
            parse_lines::<Record, _>(self.records.bytes_from(0), &self.folder.join(RECORDS_FILE))?;
        Ok(Run {
            is_partial: info.is_one_of_several_shards(),
            info,
            records: records.items,
            histograms,
            scrapes: read_scrapes(&self.folder)?,
            folders: vec![self.folder.clone()],
            ..Run::default()
        })
    }
}

pub fn write_info(folder: &Path, info: &RunInfo) -> Result<()> {
    files::replace_with_json(&folder.join(INFO_FILE), info)
}

pub fn write_histograms(folder: &Path, histograms: &Histograms) -> Result<()> {
    write_compactly(&folder.join(HISTOGRAMS_FILE), histograms)
}

pub fn write_prefixes(folder: &Path, prefixes: &Prefixes) -> Result<()> {
    write_compactly(&folder.join(PREFIXES_FILE), prefixes)
}

/// Replaces the records that were appended, or writes those of several shards.
pub fn write_records(folder: &Path, records: &RecordTable) -> Result<()> {
    /// Each core turns this many records into text at a time.
    const RECORDS_PER_PART: usize = 512;
    const RECORDS_PER_BATCH: usize = 32 * RECORDS_PER_PART;
    let text_of = |part: &[Row]| -> io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        write_lines(&mut lines, part)?;
        Ok(lines)
    };
    files::replace(&folder.join(RECORDS_FILE), |writer| {
        for first in (0..records.len()).step_by(RECORDS_PER_BATCH) {
            let batch: Vec<Row> = records.part(first, RECORDS_PER_BATCH).collect();
            let parts: Vec<_> = batch.par_chunks(RECORDS_PER_PART).map(text_of).collect();
            for lines in parts {
                writer.write_all(&lines?)?;
            }
        }
        Ok(())
    })
}

fn write_compactly(path: &Path, value: &impl Serialize) -> Result<()> {
    files::replace(path, |writer| Ok(serde_json::to_writer(writer, value)?))
}

/// The file is made only once it has a line. The write is not buffered, so that it outlives a kill.
fn append_lines(path: &Path, items: &[impl Serialize]) -> Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let append = || {
        let mut lines = Vec::new();
        write_lines(&mut lines, items)?;
        File::options().create(true).append(true).open(path)?.write_all(&lines)
    };
    append().map_err(|error| cannot_write(path, &error))
}
