//! When requests met the cache. No server says, so where it matters both extremes are tried: when
//! they were sent, and just before their first token.

use super::capacity::{self, Capacity, Exemptions};
use super::case::{self, Assumptions, Case};
use super::verdict::Judge;
use crate::records::{Record, Run};

/// Hosted APIs cache no prefix below about this length.
const HOSTED_MINIMUM: u32 = 1024;
/// Contradictions, as a share of the requests.
const NEGLIGIBLE: f64 = 0.01;

pub fn explain(run: &Run, block_size: u32) -> (Vec<Case<'_>>, Judge) {
    let step = case::hit_step(&run.records, block_size).unwrap_or(block_size);
    let assuming = |admits_late| {
        let cases = case::cases(run, Assumptions { block_size, step, admits_late });
        let exemptions = exemptions(run, &cases, step);
        let capacity = capacity::fit(&cases, exemptions, |case| case.cached);
        (cases, Judge { capacity, exemptions })
    };
    let (cases, judge) = assuming(false);
    let (early, negligible) = (judge.capacity, (NEGLIGIBLE * cases.len() as f64) as usize);
    // A queue adds its prompts to each reuse distance, so misses behind one look like a tiny cache.
    let waiting = mean_tokens(&cases, |record| record.ttft_ms);
    let may_be_queue = early.capacity_max_tokens.is_some_and(|max| max < 2 * waiting);
    if early.contradictions <= negligible && !may_be_queue {
        return (cases, judge);
    }

    let (late_cases, late_judge) = assuming(true);
    let late = late_judge.capacity;
    let is_as_good = !late.is_erratic && late.contradictions <= early.contradictions + negligible;
    if early.contradictions > negligible && 2 * late.contradictions < early.contradictions {
        (late_cases, late_judge)
    } else if may_be_queue && is_as_good {
        let in_flight = mean_tokens(&cases, |record| record.latency_ms);
        (late_cases, Judge { capacity: covering(early, late, in_flight), ..late_judge })
    } else {
        (cases, judge)
    }
}

/// The prompts' tokens at an average moment, if each counts for this long.
fn mean_tokens(cases: &[Case], duration_ms: fn(&Record) -> Option<f64>) -> u64 {
    let weight = |case: &Case| Some(duration_ms(case.record)? * f64::from(case.input));
    let starts = cases.iter().filter_map(|case| case.record.start_time_ms);
    let ends = cases.iter().map(|case| case.record.end_time_ms);
    let span = ends.fold(f64::MIN, f64::max) - starts.fold(f64::MAX, f64::min);
    if span > 0.0 { (cases.iter().filter_map(weight).sum::<f64>() / span) as u64 } else { 0 }
}

/// Bounds that hold whichever is right.
fn covering(early: Capacity, late: Capacity, tokens_in_flight: u64) -> Capacity {
    let min = early.capacity_min_tokens.min(late.capacity_min_tokens);
    let max = early.capacity_max_tokens.zip(late.capacity_max_tokens).map(|(a, b)| a.max(b));
    let mut both = Capacity::between(min, late.capacity_tokens, max);
    if both.capacity_tokens.is_none() {
        // The bound then rests on the nearest miss, and requests in flight may have come in any order.
        both.capacity_max_tokens = max.map(|max| max.max(tokens_in_flight));
    }
    Capacity { contradictions: late.contradictions, ..both }
}

fn exemptions(run: &Run, cases: &[Case], block_size: u32) -> Exemptions {
    let shortest = cases.iter().filter_map(|case| case.cached).filter(|&cached| cached > 0).min();
    let is_hosted = run.info.server.engine.is_none() && shortest >= Some(HOSTED_MINIMUM);
    Exemptions {
        block_size,
        opening_tokens: run.prefixes.as_ref().map_or(0, |prefixes| prefixes.opening_tokens),
        shortest_hit: if is_hosted { HOSTED_MINIMUM } else { 0 },
    }
}
