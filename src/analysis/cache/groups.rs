//! The hit rate and TTFT, by turn and by reuse distance.

use serde::Serialize;

use super::curve::round_sizes;
use super::hit_rate::{hit_rate, ideal_hit_rate};
use super::request::AuditedRequest;
use crate::analysis::column::group_by;
use crate::analysis::statistic::median;
use crate::records::Fields;

/// Each turn up to this one has a group of its own. Later turns are grouped from 9 to 16, from 17
/// to 32, and so on.
const SINGLE_TURNS: u64 = 8;

/// The requests in a range of turns or of reuse distances.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    /// The first turn or distance in the range.
    pub from: u64,
    /// The last turn or distance in the range.
    pub to: u64,
    pub requests: usize,
    pub hit_rate: Option<f64>,
    pub ideal_hit_rate: Option<f64>,
    pub ttft_p50_ms: Option<f64>,
}

pub fn by_turn(requests: &[&AuditedRequest]) -> Vec<Group> {
    let last_turn = requests.iter().map(|request| request.record.turn()).max().unwrap_or(0);
    let end_of_group = |request: &AuditedRequest| {
        let turn = u64::from(request.record.turn());
        Some(if turn <= SINGLE_TURNS { turn } else { turn.next_power_of_two() })
    };
    let summarize = |(end, members): (u64, Vec<&AuditedRequest>)| {
        let from = if end <= SINGLE_TURNS { end } else { end / 2 + 1 };
        summarize_group(from, end.min(last_turn.into()), &members)
    };
    group_by(requests, end_of_group).map(summarize).collect()
}

/// A group ends at each round size. One also ends at each of the `capacities`, so that no group
/// mixes hits with misses.
pub fn by_distance(requests: &[&AuditedRequest], capacities: &[u64]) -> Vec<Group> {
    let mut ends = vec![0];
    ends.extend(round_sizes());
    ends.extend(capacities);
    ends.sort_unstable();
    let first_reaching = |distance: u64| ends.partition_point(|&end| end < distance);
    let end_of_group = |request: &AuditedRequest| {
        ends.get(first_reaching(request.ideal_hit.as_ref()?.distance()?)).copied()
    };
    let summarize = |(end, members): (u64, Vec<&AuditedRequest>)| {
        summarize_group(ends[first_reaching(end) - 1] + 1, end, &members)
    };
    group_by(requests, end_of_group).map(summarize).collect()
}

fn summarize_group(from: u64, to: u64, requests: &[&AuditedRequest]) -> Group {
    Group {
        from,
        to,
        requests: requests.len(),
        hit_rate: hit_rate(requests),
        ideal_hit_rate: ideal_hit_rate(requests),
        ttft_p50_ms: median(
            requests.iter().filter_map(|request| request.record.ttft_ms()).collect(),
        ),
    }
}
