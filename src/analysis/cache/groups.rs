//! Hit rate and TTFT by turn and by reuse distance.

use std::collections::BTreeMap;

use serde::Serialize;

use super::case::Case;
use super::curve::round_sizes;
use super::{hit_rate, ideal_hit_rate, median};

/// Later turns are grouped: 9 to 16, 17 to 32, and so on.
const SINGLE_TURNS: u64 = 8;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Group {
    /// Turns or tokens, both ends included.
    pub from: u64,
    pub to: u64,
    pub requests: usize,
    pub hit_rate: Option<f64>,
    pub ideal_hit_rate: Option<f64>,
    pub ttft_p50_ms: Option<f64>,
}

pub fn by_turn(cases: &[&Case]) -> Vec<Group> {
    let last = cases.iter().map(|case| case.record.turn.into()).max().unwrap_or(0);
    grouped(cases, |case| {
        Some(match case.record.turn.into() {
            turn @ ..=SINGLE_TURNS => (turn, turn),
            turn => (turn.next_power_of_two() / 2 + 1, turn.next_power_of_two().min(last)),
        })
    })
}

/// A group ends at each of the `capacities`, so that none mixes hits with misses.
pub fn by_distance(cases: &[&Case], capacities: &[u64]) -> Vec<Group> {
    let mut ends: Vec<u64> =
        [0].into_iter().chain(round_sizes()).chain(capacities.iter().copied()).collect();
    ends.sort_unstable();
    grouped(cases, |case| {
        let distance = case.chance.as_ref()?.distance()?;
        let at = ends.partition_point(|&end| end < distance);
        Some((ends[at - 1] + 1, *ends.get(at)?))
    })
}

fn grouped(cases: &[&Case], range_of: impl Fn(&Case) -> Option<(u64, u64)>) -> Vec<Group> {
    let mut groups = BTreeMap::<_, Vec<&Case>>::new();
    for case in cases {
        range_of(case).into_iter().for_each(|range| groups.entry(range).or_default().push(case));
    }
    let group = |((from, to), cases): ((u64, u64), Vec<&Case>)| Group {
        from,
        to,
        requests: cases.len(),
        hit_rate: hit_rate(&cases),
        ideal_hit_rate: ideal_hit_rate(&cases),
        ttft_p50_ms: median(cases.iter().filter_map(|case| case.record.ttft_ms).collect()),
    };
    groups.into_iter().map(group).collect()
}
