//! How well the shards of a run kept together.

use serde::Serialize;

use super::warnings::Evidence;
use super::{Requests, Stats};
use crate::base::shard::listed;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Ending, Part, Record, Run, Status};

#[derive(Serialize)]
pub struct ShardSummary {
    pub index: usize,
    pub host: String,
    pub status: Status,
    pub ending: Ending,
    pub requests: Requests,
    /// How late its first measured request left, by its own clock.
    pub start_skew_ms: Option<f64>,
    pub clock_behind_ms: f64,
    /// When its last one ended, from the start of the run.
    pub end_time_ms: Option<f64>,
    pub send_lag_ms: Stats,
    /// Over all its workers.
    pub loop_lag_ms: Stats,
}

pub fn summaries(run: &Run, measured: &[&Record]) -> Vec<ShardSummary> {
    let Some(count) = run.parts.first().map(|part| part.info.shard.count) else {
        return Vec::new();
    };
    let mut by_shard = vec![Vec::new(); count];
    measured.iter().for_each(|&record| by_shard[record.client_id as usize % count].push(record));
    let summary = |Part { info, ending, loop_lag_ns }: &Part| {
        let records = &by_shard[info.shard.index];
        let first = records.iter().min_by(|a, b| a.began_ms().total_cmp(&b.began_ms()));
        let mut lags = loop_lag_ns.concat();
        lags.sort_unstable();
        ShardSummary {
            index: info.shard.index,
            host: info.host.clone(),
            status: ending.reason.status(),
            ending: ending.clone(),
            requests: Requests::of(records),
            start_skew_ms: first.and_then(|first| Some(first.send_lag_ms? - first.connect_ms?)),
            clock_behind_ms: info.clock_behind_ms,
            end_time_ms: records.iter().map(|record| record.end_time_ms).reduce(f64::max),
            send_lag_ms: Stats::of(
                records.iter().filter_map(|record| record.send_lag_ms).collect(),
            ),
            loop_lag_ms: Stats::of_buckets(&lags, &[]),
        }
    };
    run.parts.iter().map(summary).collect()
}

/// The shards whose figure is over the limit, and the greatest.
fn beyond(
    evidence: &Evidence,
    limit: f64,
    figure: impl Fn(&ShardSummary) -> Option<f64>,
) -> Option<(String, f64)> {
    let figures =
        evidence.summary.shards.iter().filter_map(|shard| Some((shard.index, figure(shard)?)));
    let (indexes, figures): (Vec<usize>, Vec<f64>) =
        figures.filter(|&(_, figure)| figure > limit).unzip();
    Some((listed(&indexes), figures.into_iter().reduce(f64::max)?))
}

pub fn shard_late(evidence: &Evidence) -> Option<Warning> {
    let (shards, ms) = beyond(evidence, 100.0, |shard| shard.start_skew_ms)?;
    let message = format!(
        "The load began unevenly, with {shards} up to {ms:.0} ms late. The shared folder may be \
         slow, or a clock ahead. Leave the start out with --warmup-percentages."
    );
    Some(Warning::new(WarningCode::ShardLate, message))
}

pub fn clocks_differ(evidence: &Evidence) -> Option<Warning> {
    let (shards, ms) = beyond(evidence, 10.0, |shard| Some(shard.clock_behind_ms))?;
    let message = format!(
        "The clock of {shards} was behind another's, by {ms:.0} ms or more. Each request's own \
         times hold, but their order, which the cache audit rests on, may not. Synchronise the \
         clocks."
    );
    Some(Warning::new(WarningCode::ClocksDiffer, message))
}

pub fn shards_uneven(evidence: &Evidence) -> Option<Warning> {
    /// Of the run.
    const NOTABLE: f64 = 0.2;
    // An open loop's timetable is the same however it is shared out.
    let summary = Some(evidence.summary).filter(|summary| summary.load.arrivals.is_none())?;
    let last = summary.shards.iter().filter_map(|shard| shard.end_time_ms).reduce(f64::max)?;
    let runtime_ms = 1e3 * summary.runtime_sec?;
    let (shards, share) =
        beyond(evidence, NOTABLE, |shard| Some((last - shard.end_time_ms?) / runtime_ms))?;
    let message = format!(
        "Up to {:.0}% of the run was left after the end of {shards}, and had less load and fewer \
         open conversations than were asked for. Use --duration, with an input that outlasts it.",
        100.0 * share
    );
    Some(Warning::new(WarningCode::ShardsUneven, message))
}
