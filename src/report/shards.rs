//! The table of a merged run's shards.

use super::format::{figure, figure_or};
use super::table::Table;
use crate::analysis::Summary;
use crate::base::text::{excerpt, grouped, name_of};

const MOST_HOST_CHARS: usize = 32;

/// Returns `None` unless the run was merged from shards.
pub fn table(summary: &Summary) -> Option<Table> {
    if summary.shards.is_empty() {
        return None;
    }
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
    let mut table = Table::new("Shards (times in ms)", heading);
    for shard in &summary.shards {
        table.rows.push(vec![
            format!("{} on {}", shard.index, excerpt(&shard.host, MOST_HOST_CHARS)),
            grouped(shard.requests.sent),
            grouped(shard.requests.failed),
            figure_or(shard.start_skew_ms, "-"),
            figure(shard.clock_behind_ms),
            figure_or(shard.send_lag_ms.get("p90"), "-"),
            figure_or(shard.loop_lag_ms.get("max"), "-"),
            figure_or(shard.end_time_ms, "-"),
            name_of(&shard.status),
        ]);
    }
    Some(table)
}
