//! A sweep's folder: a run folder for each point, and what it takes to resume.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::spec::SweepSpec;
use crate::base::error::{Error, Result};
use crate::base::files::cannot_write;
use crate::input;
use crate::records::{FORMAT_VERSION, Fingerprint, NamedValue, RunFolder, SweepInfo};
use crate::run::settings;
use crate::spec::{JsonSource, RunSpec, TextSource};

const SET_ASIDE_FOLDER: &str = "unfinished";
const LONGEST_NAME_PART: usize = 40;

/// Returns the sweep to go on with, if the folder holds this one, or else a new one.
pub fn open(spec: &SweepSpec) -> Result<(PathBuf, SweepInfo)> {
    let output = &spec.base.output;
    let chosen = output.out_dir.as_deref();
    let mut info = SweepInfo {
        format_version: FORMAT_VERSION,
        fingerprint: fingerprint(spec)?,
        ..SweepInfo::default()
    };
    if let Some(folder) = chosen
        && let Some(earlier) = SweepInfo::read(folder)?
    {
        check_is_same(folder, &earlier, &info.fingerprint)?;
        info.inputs = earlier.inputs;
    } else {
        RunFolder::check(chosen)?;
    }
    let folder = RunFolder::make(chosen, Some(output.name.as_deref().unwrap_or("sweep")))?;
    Ok((folder, info))
}

/// A setting or a file that has changed since would put unlike runs in one table.
fn check_is_same(folder: &Path, earlier: &SweepInfo, fingerprint: &Fingerprint) -> Result<()> {
    let mut differing = Vec::new();
    if let Some(settings) = fingerprint.differences(&earlier.fingerprint) {
        differing.push(settings);
    }
    for (path, digest) in &earlier.inputs {
        if input::digest(Path::new(path))? != Some(*digest) {
            differing.push(format!("the content of {path}"));
        }
    }
    if differing.is_empty() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "--out-dir: {} holds a sweep with other settings: {}",
        folder.display(),
        differing.join(", ")
    ))
    .hint("give the same flags and files to resume it, or name another folder"))
}

/// The path and the digest of this run's input, unless the sweep has them already.
pub fn new_input(spec: &RunSpec, info: &SweepInfo) -> Result<Option<(String, u64)>> {
    let Some(path) = spec.input.path().and_then(Path::to_str) else { return Ok(None) };
    if info.inputs.contains_key(path) {
        return Ok(None);
    }
    Ok(input::digest(Path::new(path))?.map(|digest| (path.to_owned(), digest)))
}

fn fingerprint(sweep: &SweepSpec) -> Result<Fingerprint> {
    let spec = &sweep.base;
    let mut fingerprint = settings::fingerprint(&settings::fingerprinted_settings(spec));
    // More repeats can be added later, but a single run's folder is in another place.
    fingerprint.set("repeats", &json!(sweep.repeats > 1));

    let texts = [
        ("prompt", spec.input.prompt()),
        ("system_prompt", spec.input.reading.system_prompt.as_ref()),
        ("extra_args", text_of(spec.request.extra_args.as_ref())),
        ("query_template", text_of(spec.request.query_template.as_ref())),
    ];
    for (name, source) in texts {
        if let Some(file @ TextSource::File(_)) = source {
            fingerprint.set(&format!("the content of {name}"), &json!(file.read()?));
        }
    }
    Ok(fingerprint)
}

fn text_of(source: Option<&JsonSource>) -> Option<&TextSource> {
    match source? {
        JsonSource::Text(text) => Some(text),
        JsonSource::Value(_) => None,
    }
}

/// A run's folder is `num-clients=4`, or with repeats `num-clients=4/repeat-2`, so that `compare`
/// can take a point as one of its sides.
pub fn run_name(choices: &[NamedValue], repeat: usize, num_repeats: usize) -> PathBuf {
    let pairs: Vec<String> = choices
        .iter()
        .map(|(name, value)| format!("{}={}", name_part(name), name_part(value)))
        .collect();
    let mut path = PathBuf::from(pairs.join(","));
    if num_repeats > 1 {
        path.push(format!("repeat-{}", repeat + 1));
    }
    path
}

/// A text that is unfit for a file's name loses characters, and gets a hash that keeps it distinct.
fn name_part(text: &str) -> String {
    let is_safe = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
    let safe: String = text.chars().filter(is_safe).take(LONGEST_NAME_PART).collect();
    if safe == text { safe } else { format!("{safe}-{:04x}", xxh3_64(text.as_bytes()) as u16) }
}

/// Keeps what an earlier try left, out of the way of the next.
pub fn set_aside(sweep: &Path, run: &Path) -> Result<()> {
    let earlier = sweep.join(run);
    if !fs::read_dir(&earlier).is_ok_and(|mut entries| entries.next().is_some()) {
        return Ok(());
    }
    let set_aside = sweep.join(SET_ASIDE_FOLDER);
    let name = run.to_string_lossy().replace('/', ",");
    let mut candidates = (1..).map(|number| set_aside.join(format!("{name},try-{number}")));
    let free = candidates.find(|path| !path.exists()).expect("there is no end of numbers");
    fs::create_dir_all(&set_aside)
        .and_then(|()| fs::rename(&earlier, &free))
        .map_err(|error| cannot_write(&free, &error))
}
