//! A sweep's folder: a run folder for each point, and what it takes to resume.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::error::{Error, Result};
use crate::base::files::cannot_write;
use crate::cli::flags::RunFlags;
use crate::records::{Choice, FORMAT_VERSION, RunFolder, SweepInfo};

const SET_ASIDE: &str = "unfinished";
const LONGEST_VALUE: usize = 40;

/// The sweep to go on with, if the folder holds this one, or else a new one.
pub fn open(flags: &RunFlags, repeats: usize) -> Result<(PathBuf, SweepInfo)> {
    let (chosen, fingerprint) = (flags.output.out_dir.as_deref(), fingerprint(flags, repeats));

    if let Some((folder, earlier)) = chosen.zip(chosen.map(SweepInfo::read).transpose()?.flatten())
    {
        let mut differing = Vec::from_iter(
            fingerprint
                .keys()
                .chain(earlier.fingerprint.keys())
                .filter(|name| fingerprint.get(*name) != earlier.fingerprint.get(*name))
                .cloned(),
        );
        differing.sort();
        differing.dedup();
        if !differing.is_empty() {
            return Err(Error::usage(format!(
                "--out-dir: {} holds a sweep with other settings: {}",
                folder.display(),
                differing.join(", ")
            ))
            .hint("give the same flags to resume it, or name another folder"));
        }
    } else {
        RunFolder::check(chosen)?;
    }
    let folder = RunFolder::make(chosen, flags.output.name.as_deref().or(Some("sweep")))?;
    Ok((folder, SweepInfo { format_version: FORMAT_VERSION, fingerprint, ..SweepInfo::default() }))
}

/// Hashes, because some of these may hold a key or a prompt.
fn fingerprint(flags: &RunFlags, repeats: usize) -> BTreeMap<String, u64> {
    let RunFlags { input, server, request, .. } = flags;
    let mut settings = json!(flags);
    let unsaved = [
        ("input_file", json!(input.input_file.as_ref().map(|path| path.to_string_lossy()))),
        ("prompt", json!(input.prompt)),
        ("system_prompt", json!(input.reading.system_prompt)),
        ("url", json!(server.url)),
        ("served_model_name", json!(server.served_model_name)),
        ("extra_args", json!(request.extra_args)),
        ("query_template", json!(request.query_template)),
        // More repeats can be added later, but one run has another place than several.
        ("repeats", json!(repeats > 1)),
    ];
    unsaved.into_iter().for_each(|(name, value)| settings[name] = value);
    let is_set = |value: &Value| ![json!(null), json!(false), json!([])].contains(value);
    let entries = settings.as_object().into_iter().flatten().filter(|(name, value)| {
        is_set(value)
            && !["verbose", "debug", "name", "export", "percentiles", "visualizer"]
                .contains(&name.as_str())
    });
    entries.map(|(name, value)| (name.clone(), xxh3_64(value.to_string().as_bytes()))).collect()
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
