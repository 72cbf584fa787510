//! Reading a run folder back.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::folder::{
    DEFAULT_PARENT, HISTOGRAMS_FILE, INFO_FILE, METRICS_FILE, PAYLOADS_FILE, PREFIXES_FILE,
    RECORDS_FILE, SUMMARY_FILE,
};
use super::histogram::{Buckets, Histograms};
use super::json::{parse_line, read_json};
use super::payload::Payload;
use super::record::Record;
use super::run_info::{Ending, FORMAT_VERSION, Reason, RunInfo};
use super::scrape::Scrape;
use super::shards::{ShardInfo, shard_folders_in};
use super::table::{CacheFields, RecordTable};
use super::unaudited::Unaudited;
use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::prefix::Prefixes;

/// The source files of a run, in memory.
#[derive(Default)]
pub struct Run {
    pub info: RunInfo,
    pub records: RecordTable,
    /// An audit has changed the records since they were read.
    pub has_changed_records: bool,
    pub histograms: Histograms,
    /// There are none without a tokenizer, or before the audit.
    pub prefixes: Option<Prefixes>,
    pub scrapes: Vec<Scrape>,
    /// The folders that it was read from, which hold its payloads if it saved any.
    pub folders: Vec<PathBuf>,
    /// The shards that it was merged from.
    pub parts: Vec<MergedShard>,
    /// The server also met requests of this run that are not among the records.
    pub is_partial: bool,
}

/// What a merged run keeps of each shard.
pub struct MergedShard {
    pub info: ShardInfo,
    pub ending: Ending,
    pub loop_lag_ns: Vec<Buckets>,
}

/// The run folders directly inside, or else the folder itself.
pub fn runs_in(folder: &Path) -> Vec<PathBuf> {
    let is_run = |path: &Path| path.join(INFO_FILE).exists() || !shard_folders_in(path).is_empty();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut inside: Vec<PathBuf> =
        entries.map(|entry| entry.path()).filter(|path| is_run(path)).collect();
    inside.sort();
    if inside.is_empty() || is_run(folder) { vec![folder.to_owned()] } else { inside }
}

impl Run {
    /// An audit that missed some of the server's requests would find too small a cache.
    pub fn whole_prefixes(&self) -> Option<&Prefixes> {
        if self.is_partial { None } else { self.prefixes.as_ref() }
    }

    /// Without new fields, the records keep those of an earlier audit.
    pub fn set_cache_fields(&mut self, fields: Option<CacheFields>) {
        if let Some(fields) = fields {
            self.has_changed_records |= self.records.set_cache_fields(fields);
        }
    }

    pub fn has_warning(&self, code: WarningCode) -> bool {
        self.info.warnings.iter().any(|warning| warning.code == code)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let info = read_info(folder)?;
        let histograms_path = folder.join(HISTOGRAMS_FILE);
        let histograms = if histograms_path.exists() {
            read_json(&histograms_path)?
        } else {
            Default::default()
        };
        let scrapes = read_scrapes(folder)?;
        let (prefixes, records) = rayon::join(
            || read_prefixes(folder),
            || read_lines::<Record, RecordTable>(&folder.join(RECORDS_FILE)),
        );
        let records = records?;
        let mut run = Self {
            is_partial: info.is_one_of_several_shards(),
            info,
            records: records.items,
            has_changed_records: false,
            histograms,
            prefixes: prefixes?,
            scrapes,
            folders: vec![folder.to_owned()],
            parts: Vec::new(),
        };

        if records.is_last_cut {
            let message = format!(
                "The last line of {RECORDS_FILE} was cut short and is left out. The figures cover \
                 the {} before it.",
                counted(run.records.len(), "record")
            );
            run.info.warnings.push(Warning::new(WarningCode::RecordCutShort, message));
        }
        if let Some(saved) = num_saved_records(&run.info, folder) {
            run.note_lost_records(folder, saved);
        }
        if Unaudited::exists_in(folder) && !run.has_warning(WarningCode::RecordsMissing) {
            run.note_unfinished_audit(folder);
        }
        Ok(run)
    }

    pub fn note_unfinished_audit(&mut self, folder: &Path) {
        let message = format!(
            "The token counts, the cache audit and any files outside the run folder are still to be \
             made, so the figures that need them are unknown. Once the run's own process has \
             ended, `convbench report {}` finishes them.",
            folder.display()
        );
        self.info.warnings.push(Warning::new(WarningCode::AuditUnfinished, message));
        // A verification that has compared nothing does not pass.
        if self.info.settings.verify_output {
            self.info.verification.get_or_insert_default();
        }
    }

    /// Does nothing unless the run has fewer records than were `saved`.
    pub fn note_lost_records(&mut self, folder: &Path, saved: u64) {
        let found = self.records.len() as u64;
        if found >= saved {
            return;
        }
        let loss = format!("{} of the run's {}", grouped(saved - found), counted(saved, "record"));
        let message = format!(
            "{} has lost {loss}. These figures cover only the other {}, and have no cache audit. \
             The summary, report and exports that the folder already has are left as they are. \
             Copy the folder again from where the run wrote it.",
            folder.display(),
            grouped(found)
        );
        self.info.warnings.insert(0, Warning::new(WarningCode::RecordsMissing, message));
        self.info.ending = Some(Reason::RecordsMissing.because(format!("the folder lacks {loss}")));
        self.is_partial = true;
    }
}

fn read_info(folder: &Path) -> Result<RunInfo> {
    let path = folder.join(INFO_FILE);
    if !path.exists() {
        return Err(Error::input(format!(
            "{} is not a run folder: it has no {INFO_FILE}",
            folder.display()
        ))
        .hint(format!("name the folder of one run, such as {DEFAULT_PARENT}/<time>")));
    }
    if let Some(version) = read_json::<Value>(&path)?["format_version"].as_u64()
        && version > FORMAT_VERSION.into()
    {
        let problem = format!("format version {version} is newer than this convbench reads");
        return Err(Error::input(problem).at(path.display()).hint("upgrade convbench"));
    }
    read_json(&path)
}

pub fn has_load_ended(folder: &Path) -> bool {
    read_info(folder).is_ok_and(|info| info.ending.is_some())
}

/// How many records the run saved. Where `run.json` has no count, the run's summary has one.
fn num_saved_records(info: &RunInfo, folder: &Path) -> Option<u64> {
    if info.num_records.is_some() {
        return info.num_records;
    }
    // After a failed write, the summary also counts records that never reached the disk.
    if info.ending.as_ref()?.reason == Reason::WriteFailed {
        return None;
    }
    num_summarized_records(folder)
}

/// How many records the folder's summary was made from.
pub fn num_summarized_records(folder: &Path) -> Option<u64> {
    let summary: Value = read_json(&folder.join(SUMMARY_FILE)).ok()?;
    let warmup = summary["warmup"]["requests"]["sent"].as_u64().unwrap_or(0);
    summary["requests"]["sent"].as_u64()?.checked_add(warmup)
}

fn read_prefixes(folder: &Path) -> Result<Option<Prefixes>> {
    let path = folder.join(PREFIXES_FILE);
    if !path.exists() {
        return Ok(None);
    }
    let prefixes: Prefixes = read_json(&path)?;
    if !prefixes.is_sound() {
        return Err(Error::input(format!("{} is damaged: it is not a tree", path.display()))
            .hint("remove it to report without the cache audit"));
    }
    Ok(Some(prefixes))
}

pub(super) fn read_scrapes(folder: &Path) -> Result<Vec<Scrape>> {
    let path = folder.join(METRICS_FILE);
    if path.exists() { Ok(read_lines::<Scrape, _>(&path)?.items) } else { Ok(Vec::new()) }
}

/// Payloads are visited one by one, as they may be far too many to hold at once.
pub fn for_each_payload(folder: &Path, visit: impl FnMut(Payload) -> Result<()>) -> Result<()> {
    let path = folder.join(PAYLOADS_FILE);
    if path.exists() {
        let file = File::open(&path).map_err(|error| cannot_read(&path, &error))?;
        visit_lines(file, &path, visit)?;
    }
    Ok(())
}

pub(super) struct ParsedLines<Items> {
    pub items: Items,
    pub is_last_cut: bool,
}

fn read_lines<T: DeserializeOwned + Send, Items: Default + Extend<T>>(
    path: &Path,
) -> Result<ParsedLines<Items>> {
    parse_lines(File::open(path).map_err(|error| cannot_read(path, &error))?, path)
}

pub(super) fn parse_lines<T: DeserializeOwned + Send, Items: Default + Extend<T>>(
    source: impl Read,
    path: &Path,
) -> Result<ParsedLines<Items>> {
    let mut items = Items::default();
    let is_last_cut = visit_lines(source, path, |item| {
        items.extend([item]);
        Ok(())
    })?;
    Ok(ParsedLines { items, is_last_cut })
}

/// Returns whether the last line was cut, by a kill or a full disk. Any other bad line is damage.
fn visit_lines<T: DeserializeOwned + Send>(
    source: impl Read,
    path: &Path,
    mut visit: impl FnMut(T) -> Result<()>,
) -> Result<bool> {
    /// The lines of a batch are parsed on every core.
    const BATCH_BYTES: u64 = 4 << 20;
    let unreadable = |error: io::Error| cannot_read(path, &error);
    let mut reader = BufReader::new(source);
    let mut batch = Vec::new();
    let mut line_number = 0;
    let mut is_last_cut = false;
    while reader.by_ref().take(BATCH_BYTES).read_to_end(&mut batch).map_err(unreadable)? > 0 {
        reader.read_until(b'\n', &mut batch).map_err(unreadable)?;
        let lines = split_lines(&batch);
        let parsed: Vec<_> = lines.par_iter().map(|line| parse_line(line)).collect();
        for (line, parsed) in lines.iter().zip(parsed) {
            line_number += 1;
            match parsed {
                Ok(item) => visit(item)?,
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(_) if !line.ends_with(b"\n") => is_last_cut = true,
                Err(error) => {
                    let cause = error.to_string().replace(" at line 1 ", " at ");
                    let problem = format!("line {line_number} is not a record: {cause}");
                    return Err(Error::input(problem)
                        .at(path.display())
                        .hint("remove that line to report on the rest"));
                }
            }
        }
        batch.clear();
    }
    Ok(is_last_cut)
}

/// Each line keeps its line break, which only the last can lack.
fn split_lines(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    while !bytes.is_empty() {
        let length = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
        lines.push(&bytes[..length]);
        bytes = &bytes[length..];
    }
    lines
}
