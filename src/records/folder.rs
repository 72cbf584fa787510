//! Writing a run folder as the run goes, and reading one back.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{FORMAT_VERSION, Histograms, Record, RunInfo, Scrape, Warning};
use crate::base::error::{Error, Result};
use crate::base::files::{self, cannot_read, cannot_write};
use crate::base::text::counted;
use crate::prefix::Prefixes;

const INFO_FILE: &str = "run.json";
const RECORDS_FILE: &str = "requests.jsonl";
const HISTOGRAMS_FILE: &str = "histograms.json";
const PREFIXES_FILE: &str = "prefixes.json";
const METRICS_FILE: &str = "metrics.jsonl";
pub const SUMMARY_FILE: &str = "summary.json";
pub(super) const SWEEP_FILE: &str = "sweep.json";
pub const DETERMINISM_FILE: &str = "determinism.json";
pub const SERVER_LOG_FILE: &str = "server.log";
const DEFAULT_PARENT: &str = "convbench-runs";

/// The source files of a run, in memory.
#[derive(Default)]
pub struct Run {
    pub info: RunInfo,
    pub records: Vec<Record>,
    pub histograms: Histograms,
    /// None without a tokenizer, and if the run was killed.
    pub prefixes: Option<Prefixes>,
    pub scrapes: Vec<Scrape>,
}

pub struct RunFolder {
    pub path: PathBuf,
    records: File,
}

impl RunFolder {
    /// Finds out whether `make` and `claim` would work, and leaves nothing behind.
    pub fn check(chosen: Option<&Path>) -> Result<()> {
        let path = chosen.unwrap_or(Path::new(DEFAULT_PARENT));
        if chosen.is_some()
            && [INFO_FILE, RECORDS_FILE, DETERMINISM_FILE, SWEEP_FILE]
                .iter()
                .any(|name| path.join(name).exists())
        {
            return Err(holds_a_run(path));
        }
        let nearest = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(Path::new("."));
        tempfile::tempdir_in(nearest).map(drop).map_err(|error| cannot_create(path, &error))
    }

    /// Whether the path is one of the files that a run in `folder` writes.
    pub fn owns(folder: &Path, path: &Path) -> bool {
        let names = [
            INFO_FILE,
            RECORDS_FILE,
            HISTOGRAMS_FILE,
            PREFIXES_FILE,
            METRICS_FILE,
            SUMMARY_FILE,
            SERVER_LOG_FILE,
        ];
        names.iter().any(|name| files::resolve(&folder.join(name)) == files::resolve(path))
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
        let path = self.path.join(METRICS_FILE);
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|file| append_lines(&file, scrapes))
            .map_err(|error| cannot_write(&path, &error))
    }

    pub fn append(&mut self, records: &[Record]) -> Result<()> {
        append_lines(&self.records, records)
            .map_err(|error| cannot_write(&self.path.join(RECORDS_FILE), &error))
    }

    pub fn replace_records(&self, records: &[Record]) -> Result<()> {
        files::replace(&self.path.join(RECORDS_FILE), |writer| write_lines(writer, records))
    }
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

/// The run folders directly inside, or else the folder itself.
pub fn runs_in(folder: &Path) -> Vec<PathBuf> {
    let is_run = |path: &PathBuf| path.join(INFO_FILE).exists();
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
    pub fn read(folder: &Path) -> Result<Self> {
        let info_path = folder.join(INFO_FILE);
        if !info_path.exists() {
            return Err(Error::usage(format!(
                "{} is not a run folder: it has no {INFO_FILE}",
                folder.display()
            ))
            .hint(format!("name the folder of one run, such as {DEFAULT_PARENT}/<time>")));
        }
        let version = read_json::<serde_json::Value>(&info_path)?["format_version"].as_u64();
        if let Some(newer) = version.filter(|&version| version > FORMAT_VERSION.into()) {
            return Err(Error::usage(format!(
                "format version {newer} is newer than this convbench reads"
            ))
            .at(info_path.display())
            .hint("upgrade convbench"));
        }
        let mut run = Self { info: read_json(&info_path)?, ..Self::default() };
        let optional = |name| Some(folder.join(name)).filter(|path| path.exists());
        if let Some(path) = optional(HISTOGRAMS_FILE) {
            run.histograms = read_json(&path)?;
        }
        if let Some(path) = optional(PREFIXES_FILE)
            && !run.prefixes.insert(read_json(&path)?).is_sound()
        {
            return Err(Error::usage(format!("{} is damaged: it is not a tree", path.display()))
                .hint("remove it to report without the cache audit"));
        }
        if let Some(path) = optional(METRICS_FILE) {
            run.scrapes = read_lines(&path)?.0;
        }
        let is_cut;
        (run.records, is_cut) = read_lines(&folder.join(RECORDS_FILE))?;
        run.info.warnings.extend(is_cut.then(|| Warning::new(
            "record_cut_short",
            format!(
                "The last line of {RECORDS_FILE} was cut short and is left out. The figures cover the {} before it.",
                counted(run.records.len(), "record")
            ),
        )));
        Ok(run)
    }
}

/// Also says whether the last line was cut, by a kill or a full disk. Any other bad line is damage.
fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<(Vec<T>, bool)> {
    let unreadable = |error: io::Error| cannot_read(path, &error);
    let mut reader = BufReader::new(File::open(path).map_err(unreadable)?);
    let (mut items, mut line, mut number) = (Vec::new(), Vec::new(), 0);
    while reader.read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
        number += 1;
        match serde_json::from_slice(&line) {
            Ok(item) => items.push(item),
            Err(_) if line.trim_ascii().is_empty() => {}
            Err(_) if !line.ends_with(b"\n") => return Ok((items, true)),
            Err(error) => {
                let cause = error.to_string().replace(" at line 1 ", " at ");
                return Err(Error::usage(format!(
                    "{}: line {number} is not a record: {cause}",
                    path.display()
                ))
                .hint("remove that line to report on the rest"));
            }
        }
        line.clear();
    }
    Ok((items, false))
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let json = fs::read(path).map_err(|error| cannot_read(path, &error))?;
    serde_json::from_slice(&json)
        .map_err(|error| Error::usage(format!("{} is damaged: {error}", path.display())))
}
