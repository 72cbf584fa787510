//! Reading a run folder back.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::de::DeserializeOwned;

use super::folder::{
    DEFAULT_PARENT, HISTOGRAMS_FILE, INFO_FILE, METRICS_FILE, PAYLOADS_FILE, PREFIXES_FILE,
    RECORDS_FILE,
};
use super::{FORMAT_VERSION, Histograms, Part, Payload, Record, RunInfo, Scrape};
use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::prefix::Prefixes;

/// The source files of a run, in memory.
#[derive(Default)]
pub struct Run {
    pub info: RunInfo,
    pub records: Vec<Record>,
    pub histograms: Histograms,
    /// None without a tokenizer, and if the run was killed.
    pub prefixes: Option<Prefixes>,
    pub scrapes: Vec<Scrape>,
    /// Where its payloads are, if it saved any.
    pub folders: Vec<PathBuf>,
    /// The shards that it was merged from.
    pub parts: Vec<Part>,
    /// The server also met requests of this run that are not among the records.
    pub is_partial: bool,
}

/// The run folders directly inside, or else the folder itself.
pub fn runs_in(folder: &Path) -> Vec<PathBuf> {
    let is_run = |path: &PathBuf| {
        path.join(INFO_FILE).exists() || !super::shards::folders_in(path).is_empty()
    };
    let mut inside: Vec<PathBuf> = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(is_run)
        .collect();
    inside.sort();
    if inside.is_empty() || is_run(&folder.to_owned()) { vec![folder.to_owned()] } else { inside }
}

impl Run {
    /// An audit that missed some of the server's requests would find too small a cache.
    pub fn whole_prefixes(&self) -> Option<&Prefixes> {
        self.prefixes.as_ref().filter(|_| !self.is_partial)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let info_path = folder.join(INFO_FILE);
        if !info_path.exists() {
            return Err(Error::input(format!(
                "{} is not a run folder: it has no {INFO_FILE}",
                folder.display()
            ))
            .hint(format!("name the folder of one run, such as {DEFAULT_PARENT}/<time>")));
        }
        let version = read_json::<serde_json::Value>(&info_path)?["format_version"].as_u64();
        if let Some(newer) = version.filter(|&version| version > FORMAT_VERSION.into()) {
            return Err(Error::input(format!(
                "format version {newer} is newer than this convbench reads"
            ))
            .at(info_path.display())
            .hint("upgrade convbench"));
        }
        let mut run = Self {
            info: read_json(&info_path)?,
            folders: vec![folder.to_owned()],
            ..Self::default()
        };
        let optional = |name| Some(folder.join(name)).filter(|path| path.exists());
        if let Some(path) = optional(HISTOGRAMS_FILE) {
            run.histograms = read_json(&path)?;
        }
        if let Some(path) = optional(METRICS_FILE) {
            run.scrapes = read_lines(&path)?.0;
        }
        let (prefixes, records) = rayon::join(
            || optional(PREFIXES_FILE).map(|path| read_prefixes(&path)).transpose(),
            || read_lines(&folder.join(RECORDS_FILE)),
        );
        let is_cut;
        (run.prefixes, (run.records, is_cut)) = (prefixes?, records?);
        run.info.warnings.extend(is_cut.then(|| {
            Warning::new(
                WarningCode::RecordCutShort,
                format!(
                    "The last line of {RECORDS_FILE} was cut short and is left out. The figures \
                     cover the {} before it.",
                    counted(run.records.len(), "record")
                ),
            )
        }));
        Ok(run)
    }
}

fn read_prefixes(path: &Path) -> Result<Prefixes> {
    Some(read_json(path)?).filter(Prefixes::is_sound).ok_or_else(|| {
        Error::input(format!("{} is damaged: it is not a tree", path.display()))
            .hint("remove it to report without the cache audit")
    })
}

/// They may be far too many to hold at once.
pub fn for_each_payload(folder: &Path, mut visit: impl FnMut(Payload) -> Result<()>) -> Result<()> {
    let path = folder.join(PAYLOADS_FILE);
    if path.exists() {
        read_batches(&path, |batch| batch.into_iter().try_for_each(&mut visit)).map(drop)
    } else {
        Ok(())
    }
}

/// Also says whether the last line was cut.
fn read_lines<T: DeserializeOwned + Send>(path: &Path) -> Result<(Vec<T>, bool)> {
    let mut items = Vec::new();
    let is_cut = read_batches(path, |batch| {
        items.extend(batch);
        Ok(())
    })?;
    Ok((items, is_cut))
}

/// Returns whether the last line was cut, by a kill or a full disk. Any other bad line is damage.
fn read_batches<T: DeserializeOwned + Send>(
    path: &Path,
    mut take: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<bool> {
    const BATCH_BYTES: u64 = 4 << 20;
    let unreadable = |error: io::Error| cannot_read(path, &error);
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let (mut bytes, mut number, mut is_cut) = (Vec::new(), 0, false);
    while reader.by_ref().take(BATCH_BYTES).read_to_end(&mut bytes).map_err(unreadable)? > 0 {
        reader.read_until(b'\n', &mut bytes).map_err(unreadable)?;
        let mut start = 0;
        let ends = memchr::memchr_iter(b'\n', &bytes)
            .map(|at| at + 1)
            .chain((!bytes.ends_with(b"\n")).then_some(bytes.len()));
        let lines: Vec<&[u8]> =
            ends.map(|end| &bytes[std::mem::replace(&mut start, end)..end]).collect();
        // As text, a line's strings need no check of their own.
        let parse = |line: &&[u8]| {
            str::from_utf8(line).map_or_else(|_| serde_json::from_slice(line), serde_json::from_str)
        };
        let mut batch = Vec::with_capacity(lines.len());
        for (line, parsed) in lines.iter().zip(lines.par_iter().map(parse).collect::<Vec<_>>()) {
            number += 1;
            match parsed {
                Ok(item) => batch.push(item),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(_) if !line.ends_with(b"\n") => is_cut = true,
                Err(error) => {
                    let cause = error.to_string().replace(" at line 1 ", " at ");
                    return Err(Error::input(format!(
                        "{}: line {number} is not a record: {cause}",
                        path.display()
                    ))
                    .hint("remove that line to report on the rest"));
                }
            }
        }
        take(batch)?;
        bytes.clear();
    }
    Ok(is_cut)
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let json = fs::read(path).map_err(|error| cannot_read(path, &error))?;
    serde_json::from_slice(&json)
        .map_err(|error| Error::input(format!("{} is damaged: {error}", path.display())))
}
