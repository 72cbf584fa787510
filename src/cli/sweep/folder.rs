//! A sweep's folder: a run folder for each point, and what it takes to resume.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use crate::base::error::{Error, Result};
use crate::base::files::cannot_write;
use crate::cli::flags::RunFlags;
use crate::cli::prepare;
use crate::cli::reading::text_or_file;
use crate::input;
use crate::records::{Choice, FORMAT_VERSION, Fingerprint, RunFolder, SweepInfo};

const SET_ASIDE: &str = "unfinished";
const LONGEST_VALUE: usize = 40;

/// The sweep to go on with, if the folder holds this one, or else a new one.
pub fn open(flags: &RunFlags, repeats: usize) -> Result<(PathBuf, SweepInfo)> {
    let (chosen, fingerprint) = (flags.output.out_dir.as_deref(), fingerprint(flags, repeats)?);
    let earlier = chosen.map(SweepInfo::read).transpose()?.flatten();
    match chosen.zip(earlier.as_ref()) {
        Some((folder, earlier)) => check_is_same(folder, earlier, &fingerprint)?,
        None => RunFolder::check(chosen)?,
    }
    let folder = RunFolder::make(chosen, flags.output.name.as_deref().or(Some("sweep")))?;
    let inputs = earlier.map(|earlier| earlier.inputs).unwrap_or_default();
    let info =
        SweepInfo { format_version: FORMAT_VERSION, fingerprint, inputs, ..SweepInfo::default() };
    Ok((folder, info))
}

/// A flag or a file that has changed since would put unlike runs in one table.
fn check_is_same(folder: &Path, earlier: &SweepInfo, fingerprint: &Fingerprint) -> Result<()> {
    let mut differing = Vec::from_iter(fingerprint.differences(&earlier.fingerprint));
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

/// The entry that a point with these flags adds to the sweep's `inputs`, unless it is there.
pub fn new_input(flags: &RunFlags, info: &SweepInfo) -> Result<Option<(String, u64)>> {
    let path = flags.input.input_file.as_deref().and_then(Path::to_str);
    let Some(path) = path.filter(|path| !info.inputs.contains_key(*path)) else { return Ok(None) };
    Ok(input::digest(Path::new(path))?.map(|digest| (path.to_owned(), digest)))
}

fn fingerprint(flags: &RunFlags, repeats: usize) -> Result<Fingerprint> {
    let mut fingerprint = prepare::fingerprint(flags);
    // More repeats can be added later, but one run has another place than several.
    fingerprint.set("repeats", &(repeats > 1).into());

    let texts = [
        ("prompt", &flags.input.prompt),
        ("system_prompt", &flags.input.reading.system_prompt),
        ("extra_args", &flags.request.extra_args),
        ("query_template", &flags.request.query_template),
    ];
    for (name, given) in texts {
        let file = given.as_deref().filter(|given| given.starts_with('@'));
        let text = file.map(text_or_file).transpose()?;
        fingerprint.set(&format!("the content of {name}"), &json!(text));
    }
    Ok(fingerprint)
}

/// `num-clients=4`, or `num-clients=4/repeat-2`, so that `compare` takes a point as a side.
pub fn run_name(choices: &[Choice], repeat: Option<usize>) -> PathBuf {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let part = |text: &str| match text.len() <= LONGEST_VALUE && text.chars().all(is_safe) {
        true => text.to_owned(),
        false => format!(
            "{}-{:04x}",
            String::from_iter(text.chars().filter(|&c| is_safe(c)).take(LONGEST_VALUE)),
            xxh3_64(text.as_bytes()) as u16
        ),
    };
    let point = PathBuf::from(
        Vec::from_iter(
            choices.iter().map(|(name, value)| format!("{}={}", part(name), part(value))),
        )
        .join(","),
    );
    repeat.map_or(point.clone(), |repeat| point.join(format!("repeat-{}", repeat + 1)))
}

/// Keeps what an earlier try left, out of the way of the next.
pub fn set_aside(sweep: &Path, run: &Path) -> Result<()> {
    let (from, shelf) = (sweep.join(run), sweep.join(SET_ASIDE));
    if fs::read_dir(&from).map_or(true, |mut entries| entries.next().is_none()) {
        return Ok(());
    }
    let name = run.to_string_lossy().replace('/', ",");
    let free = (1..)
        .map(|number| shelf.join(format!("{name},try-{number}")))
        .find(|path| !path.exists())
        .expect("there is no end of numbers");
    fs::create_dir_all(&shelf)
        .and_then(|()| fs::rename(&from, &free))
        .map_err(|error| cannot_write(&free, &error))
}
