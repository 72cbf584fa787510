//! The figures of each shard of a merged run, which show how well the shards kept together.

use serde::Serialize;

use super::stats::Stats;
use super::totals::Requests;
use crate::records::{Ending, Facts, Fields, MergedShard, Row, Run, Status};

#[derive(Serialize)]
pub struct ShardSummary {
    /// The shard's position, counted from 0.
    pub index: usize,
    pub host: String,
    pub status: Status,
    pub ending: Ending,
    pub requests: Requests,
    /// How late the shard's first measured request left, by the shard's own clock.
    pub start_skew_ms: Option<f64>,
    pub clock_behind_ms: f64,
    /// When the shard's last request ended, counted from the start of the run.
    pub end_time_ms: Option<f64>,
    pub send_lag_ms: Stats,
    /// The lag of the event loops of all the shard's workers together.
    pub loop_lag_ms: Stats,
}

/// One summary for each shard that the run was merged from.
pub fn summaries(run: &Run, measured: &[Row]) -> Vec<ShardSummary> {
    let Some(first_part) = run.parts.first() else {
        return Vec::new();
    };
    let num_shards = first_part.info.shard.count;
    let mut by_shard = vec![Vec::new(); num_shards];
    for &record in measured {
        by_shard[record.client_id() as usize % num_shards].push(record);
    }
    run.parts.iter().map(|part| summarize_shard(part, &by_shard[part.info.shard.index])).collect()
}

fn summarize_shard(part: &MergedShard, records: &[Row]) -> ShardSummary {
    let first = records.iter().min_by(|a, b| a.began_ms().total_cmp(&b.began_ms()));
    let send_lags = records.iter().filter_map(|record| record.send_lag_ms()).collect();
    let mut loop_lags = part.loop_lag_ns.concat();
    loop_lags.sort_unstable();
    ShardSummary {
        index: part.info.shard.index,
        host: part.info.host.clone(),
        status: part.ending.reason.status(),
        ending: part.ending.clone(),
        requests: Requests::of(records),
        start_skew_ms: first.and_then(|first| Some(first.send_lag_ms()? - first.connect_ms()?)),
        clock_behind_ms: part.info.clock_behind_ms,
        end_time_ms: records.iter().map(|record| record.end_time_ms()).reduce(f64::max),
        send_lag_ms: Stats::of(send_lags),
        loop_lag_ms: Stats::of_buckets(&loop_lags, &[]),
    }
}
