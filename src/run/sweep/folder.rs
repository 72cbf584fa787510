//! A sweep's folder: a run folder for each point, and what it takes to resume.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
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
        adopt_released_spellings(&mut info.fingerprint, &earlier, &spec.base);
        check_is_same(folder, &earlier, &info.fingerprint)?;
        info.inputs = earlier.inputs;
        info.latest_input = earlier.latest_input;
        info.points = earlier.points;
    } else {
        RunFolder::check(chosen)?;
    }
    let folder = RunFolder::make(chosen, Some(output.name.as_deref().unwrap_or("sweep")))?;
    Ok((folder, info))
}

/// Version 0.1.0 hashed some settings as they were typed. A time such as `700ms` could be a rounding
/// step or two away from its seconds, and any negative length meant that none is sent.
fn adopt_released_spellings(fingerprint: &mut Fingerprint, earlier: &SweepInfo, spec: &RunSpec) {
    let settings = settings::settings(spec);
    // It left out a bare `--logprobs`, so only the saved command tells of that.
    if settings.logprobs == true && earlier.command.iter().any(|word| word == "--logprobs") {
        fingerprint.adopt_absence(&earlier.fingerprint, "logprobs");
    }
    let times = [
        ("duration", settings.duration),
        ("ramp_up", settings.ramp_up),
        ("ready_timeout", settings.ready_timeout),
        ("connect_timeout", Some(settings.connect_timeout)),
        ("read_timeout", settings.read_timeout),
        ("request_timeout_sec", Some(settings.request_timeout_sec)),
    ];
    for (name, seconds) in times {
        let Some(seconds) = seconds else { continue };
        let (below, above) = (seconds.next_down(), seconds.next_up());
        let neighbours = [below.next_down(), below, above, above.next_up()];
        fingerprint.adopt(&earlier.fingerprint, name, neighbours.map(Value::from));
    }
    let lengths = [
        ("limit_min_tokens", settings.limit_min_tokens),
        ("limit_max_tokens", settings.limit_max_tokens),
    ];
    for (name, length) in lengths {
        if length < 0 {
            fingerprint.adopt(&earlier.fingerprint, name, (-10_000..0).map(Value::from));
        }
    }
}

/// Keeps a second process from setting this one's runs aside, for as long as the result is held.
pub fn lock(folder: &Path) -> Result<File> {
    let handle = File::open(folder).map_err(|error| cannot_write(folder, &error))?;
    // Any other error means that the file system has no locks.
    if matches!(handle.try_lock(), Err(TryLockError::WouldBlock)) {
        let problem =
            format!("--out-dir: another process is running the sweep in {}", folder.display());
        return Err(Error::usage(problem).hint("wait for it to end, or name another folder"));
    }
    Ok(handle)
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
