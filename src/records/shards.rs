//! Making one run of the folders that its shards wrote.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::INFO_FILE;
use super::{Buckets, Ending, Offered, Reason, Run, RunInfo, Status};
use crate::base::error::{Error, Result};
use crate::base::shard::{Shard, listed};
use crate::base::warning::{Warning, WarningCode};
use crate::prefix::Prefixes;

const FOLDER_PREFIX: &str = "shard-";
pub const MOST_SHARDS: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardInfo {
    #[serde(flatten)]
    pub shard: Shard,
    /// The same in all shards of a run, and in no other.
    pub run_id: String,
    pub host: String,
    /// The least by which its clock was behind another shard's.
    pub clock_behind_ms: f64,
}

/// What a merged run keeps of each shard.
pub struct Part {
    pub info: ShardInfo,
    pub ending: Ending,
    pub loop_lag_ns: Vec<Buckets>,
}

pub fn shard_folder(out_dir: &Path, shard: Shard) -> PathBuf {
    out_dir.join(format!("{FOLDER_PREFIX}{}", shard.index))
}

pub(super) fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let is_shard = |name: &str| {
        name.strip_prefix(FOLDER_PREFIX).is_some_and(|index| index.parse::<usize>().is_ok())
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_shard))
        .map(|entry| entry.path())
        .collect()
}

impl Run {
    /// Reads one run: from its folder, from the folder of its shards, or from theirs.
    pub fn read_whole(folders: &[PathBuf], allow_incomplete: bool) -> Result<Self> {
        let mut runs = Vec::new();
        for folder in folders {
            let shards = folders_in(folder);
            if shards.is_empty() || folder.join(INFO_FILE).exists() {
                runs.push(Self::read(folder)?);
            }
            for started in shards.iter().filter(|shard| shard.join(INFO_FILE).exists()) {
                runs.push(Self::read(started)?);
            }
        }
        if let [Run { info: RunInfo { shard: None, .. }, .. }] = runs[..] {
            return Ok(runs.remove(0));
        }
        runs.sort_by_key(|run| run.info.shard.as_ref().map(|info| info.shard.index));
        let parts = parts(&runs).map_err(|error| error.at(folders[0].display()))?;
        let gaps = gaps(&parts);
        if let Some(gaps) = gaps.as_ref().filter(|_| !allow_incomplete) {
            return Err(Error::input(format!("the run is incomplete: {gaps}")).hint(
                "name the folder of all its shards once they have ended, or report on what there \
                 is with --allow-incomplete",
            ));
        }
        Ok(merge(runs, parts, gaps))
    }
}

/// `runs` are sorted by shard.
fn parts(runs: &[Run]) -> Result<Vec<Part>> {
    let mut parts: Vec<Part> = Vec::new();
    for run in runs {
        let refusal = |why: &str| Error::input(format!("{} {why}", run.folders[0].display()));
        let info = run.info.shard.clone().ok_or_else(|| {
            refusal("is no shard, and only shards can be merged")
                .hint("report on it alone, or set two runs side by side with `convbench compare`")
        })?;
        let Shard { index, count } = info.shard;
        match parts.last().map(|last| &last.info) {
            _ if index >= count || count > MOST_SHARDS => {
                return Err(refusal(&format!("is damaged: there is no shard {}", info.shard)));
            }
            Some(last) if (&last.run_id, last.shard.count) != (&info.run_id, count) => {
                return Err(refusal("is a shard of another run"));
            }
            Some(last) if last.shard == info.shard => {
                return Err(refusal(&format!("is shard {index} a second time")));
            }
            _ => {}
        }
        let ending = run.info.ending.clone().unwrap_or_else(Ending::unfinished);
        parts.push(Part { info, ending, loop_lag_ns: run.histograms.loop_lag_ns.clone() });
    }
    if parts.is_empty() {
        return Err(
            Error::input("none of its shards has begun to send").hint("their own output says why")
        );
    }
    Ok(parts)
}

/// What keeps the set from being complete.
fn gaps(parts: &[Part]) -> Option<String> {
    let index = |part: &Part| part.info.shard.index;
    let missing = (0..parts[0].info.shard.count)
        .filter(|wanted| parts.binary_search_by_key(wanted, index).is_err());
    let unfinished =
        parts.iter().filter(|part| part.ending.reason == Reason::Unfinished).map(index);
    let kinds = [("nothing", Vec::from_iter(missing)), ("no ending", unfinished.collect())];
    let gaps = kinds
        .iter()
        .filter(|(_, shards)| !shards.is_empty())
        .map(|(what, shards)| format!("there is {what} from {}", listed(shards)));
    Some(Vec::from_iter(gaps).join(", and ")).filter(|text| !text.is_empty())
}

/// The shards' times count from one origin already. The first alone read the server's metrics.
fn merge(mut runs: Vec<Run>, parts: Vec<Part>, gaps: Option<String>) -> Run {
    let trees: Option<Vec<Prefixes>> = runs.iter_mut().map(|run| run.prefixes.take()).collect();
    let mut whole = runs.into_iter().reduce(join).expect("there is a shard");
    whole.records.sort_by(|a, b| a.end_time_ms.total_cmp(&b.end_time_ms));
    whole.prefixes = trees.filter(|_| gaps.is_none()).and_then(Prefixes::merge);
    let info = &mut whole.info;
    info.shard = None;
    info.ending = Some(ending(&parts));
    info.settings.other.insert("workers".into(), whole.histograms.loop_lag_ns.len().into());
    let mut seen = HashSet::new();
    info.warnings.retain(|warning| seen.insert(warning.code));
    if let Some(gaps) = &gaps {
        let message = format!(
            "The run is incomplete: {gaps}. The server may have met more load than these figures \
             cover, so there is no cache audit, and its throughput may have been higher."
        );
        info.warnings.insert(0, Warning::new(WarningCode::ShardsMissing, message));
        let cut = Reason::Unfinished.because(gaps);
        info.ending = info
            .ending
            .take()
            .filter(|ending| ending.reason.status() != Status::Complete)
            .or(Some(cut));
    }
    Run { parts, is_partial: gaps.is_some(), ..whole }
}

fn join(mut whole: Run, other: Run) -> Run {
    whole.records.extend(other.records);
    whole.folders.extend(other.folders);
    whole.histograms.loop_lag_ns.extend(other.histograms.loop_lag_ns);
    let mut itl = BTreeMap::from_iter(whole.histograms.itl_ns);
    other
        .histograms
        .itl_ns
        .into_iter()
        .for_each(|(ns, count)| *itl.entry(ns).or_default() += count);
    whole.histograms.itl_ns = itl.into_iter().collect();

    let (info, other) = (&mut whole.info, other.info);
    info.warnings.extend(other.warnings);
    // Shards that see GPUs are on the server's machine, and see the same ones.
    info.gpu = info.gpu.take().or(other.gpu);
    info.offered = info.offered.into_iter().chain(other.offered).reduce(Offered::plus);
    if let Some(other) = other.verification {
        let own = info.verification.get_or_insert_default();
        own.compared += other.compared;
        own.unchecked += other.unchecked;
        own.mismatches.extend(other.mismatches);
    }
    whole
}

/// That of the shard which fared worst.
fn ending(parts: &[Part]) -> Ending {
    let badness = |part: &&Part| {
        let reason = part.ending.reason;
        (
            reason.status(),
            reason != Reason::ShardLost,
            reason == Reason::EarlyStop,
            reason == Reason::InputExhausted,
        )
    };
    let worst = parts.iter().rev().max_by_key(badness).expect("there is a shard");
    let turns_left: Option<u64> = parts.iter().map(|part| part.ending.turns_left).sum();
    let (reason, message) = (worst.ending.reason, &worst.ending.message);
    let ending = match turns_left {
        Some(left) if reason == Reason::EarlyStop => Ending::early_stop(left),
        _ if parts.iter().all(|part| part.ending.message == *message) => reason.because(message),
        _ => reason.because(format!("in shard {}, {message}", worst.info.shard.index)),
    };
    Ending { turns_left, ..ending }
}
