//! The shards of a merged run.

use super::format::{figure, figure_or};
use super::table::{Table, table};
use crate::analysis::{ShardSummary, Summary};
use crate::base::text::{excerpt, grouped, name_of};

pub fn shards_table(summary: &Summary) -> Option<Table> {
    let row = |shard: &ShardSummary| {
        [
            format!("{} on {}", shard.index, excerpt(&shard.host, 32)),
            grouped(shard.requests.sent),
            grouped(shard.requests.failed),
            figure_or(shard.start_skew_ms, "-"),
            figure(shard.clock_behind_ms),
            figure_or(shard.send_lag_ms.get("p90"), "-"),
            figure_or(shard.loop_lag_ms.get("max"), "-"),
            figure_or(shard.end_time_ms, "-"),
            name_of(&shard.status),
        ]
    };
    let heading = [
        "shard",
        "sent",
        "failed",
        "start skew",
        "clock behind",
        "p90 send lag",
        "max loop lag",
        "end",
        "status",
    ];
    (!summary.shards.is_empty())
        .then(|| table("Shards (times in ms)", heading, summary.shards.iter().map(row)))
}

/// For the headline.
pub fn about(summary: &Summary) -> Option<(&'static str, String)> {
    if let Some(shard) = summary.shard.filter(|shard| shard.count > 1) {
        let text = format!(
            "{shard} alone. `convbench report` on the shards' folder merges them, audits the \
             cache and judges the SLOs"
        );
        return Some(("Shard", text));
    }
    let skew = summary.shards.iter().filter_map(|shard| shard.start_skew_ms).reduce(f64::max)?;
    Some((
        "Shards",
        format!("{} merged, which started at most {} ms late", summary.shards.len(), figure(skew)),
    ))
}
