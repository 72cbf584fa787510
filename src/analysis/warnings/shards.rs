//! Warnings that the shards of a run did not keep together.

use super::summarized_run::SummarizedRun;
use crate::analysis::shards::ShardSummary;
use crate::base::shard::listed;
use crate::base::warning::{Warning, WarningCode};

const MOST_START_SKEW_MS: f64 = 100.0;
const MOST_CLOCK_DIFFERENCE_MS: f64 = 10.0;
/// The share of the run that may be left after a shard has ended.
const MOST_SHARE_LEFT: f64 = 0.2;

pub fn shard_late(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let late = shards_over(MOST_START_SKEW_MS, &summary.shards, |shard| shard.start_skew_ms)?;
    let message = format!(
        "The load began unevenly, with {} up to {:.0} ms late. The shared folder may be slow, or a \
         clock ahead. Leave the start out with --warmup-percentages.",
        late.names, late.greatest
    );
    Some(Warning::new(WarningCode::ShardLate, message))
}

pub fn clocks_differ(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let behind_ms = |shard: &ShardSummary| Some(shard.clock_behind_ms);
    let behind = shards_over(MOST_CLOCK_DIFFERENCE_MS, &summary.shards, behind_ms)?;
    let message = format!(
        "The clock of {} was behind another's, by {:.0} ms or more. Each request's own times hold, \
         but their order, which the cache audit rests on, may not. Synchronise the clocks.",
        behind.names, behind.greatest
    );
    Some(Warning::new(WarningCode::ClocksDiffer, message))
}

pub fn shards_uneven(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    // An open loop's timetable is the same however it is shared out.
    if summary.load.arrivals.is_some() {
        return None;
    }
    let end_ms = summary.shards.iter().filter_map(|shard| shard.end_time_ms).reduce(f64::max)?;
    let runtime_ms = 1e3 * summary.runtime_sec?;
    let share_left = |shard: &ShardSummary| Some((end_ms - shard.end_time_ms?) / runtime_ms);
    let early = shards_over(MOST_SHARE_LEFT, &summary.shards, share_left)?;
    let message = format!(
        "Up to {:.0}% of the run was left after the end of {}, and had less load and fewer open \
         conversations than were asked for. Use --duration, with an input that outlasts it.",
        100.0 * early.greatest,
        early.names
    );
    Some(Warning::new(WarningCode::ShardsUneven, message))
}

struct ShardsOverLimit {
    /// The shards as a message names them, such as `shards 1, 3`.
    names: String,
    /// The greatest figure among the shards.
    greatest: f64,
}

/// The shards whose figure is over the limit, if there are any.
fn shards_over(
    limit: f64,
    shards: &[ShardSummary],
    figure_of: impl Fn(&ShardSummary) -> Option<f64>,
) -> Option<ShardsOverLimit> {
    let mut indexes = Vec::new();
    let mut greatest = limit;
    for shard in shards {
        if let Some(figure) = figure_of(shard)
            && figure > limit
        {
            indexes.push(shard.index);
            greatest = greatest.max(figure);
        }
    }
    if indexes.is_empty() {
        return None;
    }
    Some(ShardsOverLimit { names: listed(&indexes), greatest })
}
