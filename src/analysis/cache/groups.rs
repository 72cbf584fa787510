//! The hit rate and TTFT, by turn and by reuse distance.

use std::collections::BTreeMap;

use serde::Serialize;

use super::curve::round_sizes;
use super::hit_rate::{hit_rate, ideal_hit_rate};
use super::request::AuditedRequest;
use crate::analysis::statistic::median;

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

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupRange {
    from: u64,
    to: u64,
}

pub fn by_turn(requests: &[&AuditedRequest]) -> Vec<Group> {
    let last_turn = requests.iter().map(|request| request.record.turn).max().unwrap_or(0);
    group_by(requests, |request| Some(range_of_turn(request.record.turn.into(), last_turn.into())))
}

fn range_of_turn(turn: u64, last_turn: u64) -> GroupRange {
    if turn <= SINGLE_TURNS {
        return GroupRange { from: turn, to: turn };
    }
    let end = turn.next_power_of_two();
    GroupRange { from: end / 2 + 1, to: end.min(last_turn) }
}

/// A group ends at each round size. One also ends at each of the `capacities`, so that no group
/// mixes hits with misses.
pub fn by_distance(requests: &[&AuditedRequest], capacities: &[u64]) -> Vec<Group> {
    let mut ends = vec![0];
    ends.extend(round_sizes());
    ends.extend(capacities);
    ends.sort_unstable();
    group_by(requests, |request| {
        let distance = request.ideal_hit.as_ref()?.distance()?;
        let index = ends.partition_point(|&end| end < distance);
        Some(GroupRange { from: ends[index - 1] + 1, to: *ends.get(index)? })
    })
}

/// Groups the requests in ascending order of their ranges, and leaves out those that have none.
fn group_by(
    requests: &[&AuditedRequest],
    range_of: impl Fn(&AuditedRequest) -> Option<GroupRange>,
) -> Vec<Group> {
    let mut by_range = BTreeMap::<GroupRange, Vec<&AuditedRequest>>::new();
    for request in requests {
        if let Some(range) = range_of(request) {
            by_range.entry(range).or_default().push(request);
        }
    }
    by_range.iter().map(|(range, members)| summarize_group(range, members)).collect()
}

fn summarize_group(range: &GroupRange, requests: &[&AuditedRequest]) -> Group {
    Group {
        from: range.from,
        to: range.to,
        requests: requests.len(),
        hit_rate: hit_rate(requests),
        ideal_hit_rate: ideal_hit_rate(requests),
        ttft_p50_ms: median(requests.iter().filter_map(|request| request.record.ttft_ms).collect()),
    }
}
