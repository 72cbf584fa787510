//! Making one run of the folders that its shards wrote.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use super::folder::INFO_FILE;
use super::reading::{MergedShard, Run};
use super::run_info::{Ending, Reason, Status};
use super::shards::{MOST_SHARDS, shard_folders_in};
use super::table::{Fields, Row};
use crate::base::error::{Error, Result};
use crate::base::shard::{Shard, listed};
use crate::base::warning::{Warning, WarningCode};
use crate::prefix::Prefixes;

/// The folders that hold records. A folder of shards stands for those that have begun to send.
pub fn run_folders_of(given: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for folder in given {
        let shards = shard_folders_in(folder);
        if shards.is_empty() || folder.join(INFO_FILE).exists() {
            folders.push(folder.clone());
        }
        folders.extend(shards.into_iter().filter(|shard| shard.join(INFO_FILE).exists()));
    }
    folders
}

impl Run {
    /// Reads one run from its own folder, from the folder of its shards, or from the shards' own.
    pub fn read_whole(folders: &[PathBuf], allow_incomplete: bool) -> Result<Self> {
        let mut runs = Vec::new();
        for folder in run_folders_of(folders) {
            runs.push(Self::read(&folder)?);
        }
        if runs.len() == 1 && runs[0].info.shard.is_none() {
            return Ok(runs.remove(0));
        }
        runs.sort_by_key(|run| run.info.shard.as_ref().map(|info| info.shard.index));
        let parts = parts(&runs).map_err(|error| error.at(folders[0].display()))?;
        let gaps = gaps(&parts);
        if let Some(gaps) = &gaps
            && !allow_incomplete
        {
            return Err(Error::input(format!("the run is incomplete: {gaps}")).hint(
                "name the folder of all its shards once they have ended, or report on what there \
                 is with --allow-incomplete",
            ));
        }
        Ok(merge(runs, parts, gaps))
    }
}

/// Checks that the runs, which are sorted by shard, are different shards of one run.
fn parts(runs: &[Run]) -> Result<Vec<MergedShard>> {
    let mut parts: Vec<MergedShard> = Vec::new();
    for run in runs {
        let refusal = |why: &str| Error::input(format!("{} {why}", run.folders[0].display()));
        let Some(info) = run.info.shard.clone() else {
            return Err(refusal("is no shard, and only shards can be merged").hint(
                "report on it alone, or set two runs side by side with `convbench compare`",
            ));
        };
        let Shard { index, count } = info.shard;
        if index >= count || count > MOST_SHARDS {
            return Err(refusal(&format!("is damaged: there is no shard {}", info.shard)));
        }
        if let Some(previous) = parts.last() {
            if previous.info.run_id != info.run_id || previous.info.shard.count != count {
                return Err(refusal("is a shard of another run"));
            }
            if previous.info.shard.index == index {
                return Err(refusal(&format!("is shard {index} a second time")));
            }
        }
        let ending = run.info.ending.clone().unwrap_or_else(Ending::unfinished);
        parts.push(MergedShard { info, ending, loop_lag_ns: run.histograms.loop_lag_ns.clone() });
    }
    if parts.is_empty() {
        return Err(
            Error::input("none of its shards has begun to send").hint("their own output says why")
        );
    }
    Ok(parts)
}

/// Says in words what keeps the set of shards from being complete.
fn gaps(parts: &[MergedShard]) -> Option<String> {
    let mut missing = Vec::new();
    let mut unfinished = Vec::new();
    for index in 0..parts[0].info.shard.count {
        match parts.binary_search_by_key(&index, |part| part.info.shard.index) {
            Err(_) => missing.push(index),
            Ok(at) if parts[at].ending.reason == Reason::Unfinished => unfinished.push(index),
            Ok(_) => {}
        }
    }
    let mut gaps = Vec::new();
    if !missing.is_empty() {
        gaps.push(format!("there is nothing from {}", listed(&missing)));
    }
    if !unfinished.is_empty() {
        gaps.push(format!("there is no ending from {}", listed(&unfinished)));
    }
    if gaps.is_empty() { None } else { Some(gaps.join(", and ")) }
}

/// The shards' times count from one origin already. Only the first read the server's metrics.
fn merge(mut runs: Vec<Run>, parts: Vec<MergedShard>, gaps: Option<String>) -> Run {
    let trees: Option<Vec<Prefixes>> = runs.iter_mut().map(|run| run.prefixes.take()).collect();
    let mut rows: Vec<Row> = runs.iter().flat_map(|run| run.records.iter()).collect();
    rows.sort_by(|a, b| a.end_time_ms().total_cmp(&b.end_time_ms()));
    let records = rows.into_iter().map(Row::to_record).collect();
    let mut whole = Run { records, ..runs.remove(0) };
    for other in runs {
        add_shard(&mut whole, other);
    }
    whole.is_partial = gaps.is_some() || whole.has_warning(WarningCode::RecordsMissing);
    if !whole.is_partial {
        whole.prefixes = trees.and_then(Prefixes::merge);
    }

    let info = &mut whole.info;
    info.shard = None;
    info.settings.workers = Some(whole.histograms.loop_lag_ns.len());
    let mut seen = HashSet::new();
    info.warnings.retain(|warning| seen.insert(warning.code));
    let mut ending = worst_ending(&parts);
    if let Some(gaps) = gaps {
        let message = format!(
            "The run is incomplete: {gaps}. The server may have met more load than these figures \
             cover, so there is no cache audit, and its throughput may have been higher."
        );
        info.warnings.insert(0, Warning::new(WarningCode::ShardsMissing, message));
        if ending.reason.status() == Status::Complete {
            ending = Reason::Unfinished.because(gaps);
        }
    }
    info.ending = Some(ending);
    whole.parts = parts;
    whole
}

fn add_shard(whole: &mut Run, shard: Run) {
    whole.folders.extend(shard.folders);
    whole.histograms.loop_lag_ns.extend(shard.histograms.loop_lag_ns);
    let mut itl: BTreeMap<u64, u64> = whole.histograms.itl_ns.drain(..).collect();
    for (nanoseconds, count) in shard.histograms.itl_ns {
        *itl.entry(nanoseconds).or_default() += count;
    }
    whole.histograms.itl_ns = itl.into_iter().collect();

    let info = &mut whole.info;
    info.warnings.extend(shard.info.warnings);
    info.interruptions.extend(shard.info.interruptions);
    // Shards that see GPUs are on the server's machine, and see the same ones.
    if info.gpu.is_none() {
        info.gpu = shard.info.gpu;
    }
    info.offered = match (info.offered, shard.info.offered) {
        (Some(own), Some(other)) => Some(own.plus(other)),
        (own, other) => own.or(other),
    };
    if let Some(other) = shard.info.verification {
        info.verification.get_or_insert_default().add(other);
    }
}

/// The ending of the shard that fared worst. Of equally bad ones, the first counts.
fn worst_ending(parts: &[MergedShard]) -> Ending {
    let badness = |part: &&MergedShard| {
        let reason = part.ending.reason;
        (
            reason.status(),
            // A shard that lost another is only the echo of what went wrong.
            reason != Reason::ShardLost,
            reason == Reason::EarlyStop,
            reason == Reason::InputExhausted,
        )
    };
    let worst = parts.iter().rev().max_by_key(badness).expect("there is a shard");
    let total = |count: fn(&Ending) -> Option<u64>| -> Option<u64> {
        parts.iter().map(|part| count(&part.ending)).sum()
    };
    let turns_left = total(|ending| ending.turns_left);
    let Ending { reason, message, .. } = &worst.ending;
    let ending = if let Some(left) = turns_left
        && *reason == Reason::EarlyStop
    {
        Ending::early_stop(left)
    } else if parts.iter().all(|part| part.ending.message == *message) {
        reason.because(message)
    } else {
        reason.because(format!("in shard {}, {message}", worst.info.shard.index))
    };
    Ending {
        turns_sent: total(|ending| ending.turns_sent),
        turns_left,
        turns_abandoned: total(|ending| ending.turns_abandoned),
        turns_skipped: total(|ending| ending.turns_skipped),
        turns_repeated: total(|ending| ending.turns_repeated),
        conversations_abandoned: total(|ending| ending.conversations_abandoned),
        ..ending
    }
}
