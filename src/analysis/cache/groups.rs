//! The hit rate and TTFT, by turn and by reuse distance.

use serde::Serialize;

use super::curve::round_sizes;
use super::hit_rate::{hit_rate, ideal_hit_rate};
use super::request::{AuditedRequest, AuditedRequests};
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

pub fn by_turn(requests: &AuditedRequests) -> Vec<Group> {
    let last_turn =
        requests.measured_successes().map(|request| request.record().turn()).max().unwrap_or(0);
    let end_of_group = |request: AuditedRequest| {
        let turn = u64::from(request.record().turn());
        Some(if turn <= SINGLE_TURNS { turn } else { turn.next_power_of_two() })
    };
    let summarize = |(end, members): (u64, Vec<usize>)| {
        let from = if end <= SINGLE_TURNS { end } else { end / 2 + 1 };
        summarize_group(from, end.min(last_turn.into()), requests, &members)
    };
    group_measured(requests, end_of_group).map(summarize).collect()
}

/// A group ends at each round size. One also ends at each of the `capacities`, so that no group
/// mixes hits with misses.
pub fn by_distance(requests: &AuditedRequests, capacities: &[u64]) -> Vec<Group> {
    let mut ends = vec![0];
    ends.extend(round_sizes());
    ends.extend(capacities);
    ends.sort_unstable();
    let first_reaching = |distance: u64| ends.partition_point(|&end| end < distance);
    let end_of_group = |request: AuditedRequest| {
        ends.get(first_reaching(request.ideal_hit()?.distance()?)).copied()
    };
    let summarize = |(end, members): (u64, Vec<usize>)| {
        summarize_group(ends[first_reaching(end) - 1] + 1, end, requests, &members)
    };
    group_measured(requests, end_of_group).map(summarize).collect()
}

/// Groups the indexes of the measured successes.
fn group_measured(
    requests: &AuditedRequests,
    key_of: impl Fn(AuditedRequest) -> Option<u64>,
) -> impl Iterator<Item = (u64, Vec<usize>)> {
    group_by((0..requests.records.len()).map(move |index| {
        let request = requests.get(index);
        let was_sent = request.record().start_time_ms().is_some();
        if was_sent && request.is_measured_success() { key_of(request) } else { None }
    }))
}

fn summarize_group(from: u64, to: u64, requests: &AuditedRequests, indexes: &[usize]) -> Group {
    let members = indexes.iter().map(|&index| requests.get(index));
    Group {
        from,
        to,
        requests: indexes.len(),
        hit_rate: hit_rate(members.clone()),
        ideal_hit_rate: ideal_hit_rate(members.clone()),
        ttft_p50_ms: median(members.filter_map(|request| request.record().ttft_ms()).collect()),
    }
}
