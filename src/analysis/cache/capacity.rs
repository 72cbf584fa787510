//! The reuse distance at which hits turn to misses.
//!
//! A hit says that the cache reaches at least as far back as its deepest token, and a miss that it
//! falls short of the first token missed. The capacity is the size that contradicts the fewest.

use rayon::prelude::*;
use serde::Serialize;

use super::request::{AuditedRequest, IdealHit, Scale, server_input};

/// Bounds further apart than this factor say only that the run never came near the capacity. A hit
/// or miss further than this from the capacity is no mere noise.
const NEAR: f64 = 1.5;
const FEWEST_STRAYS: usize = 3;
const MOST_FAR_HITS: f64 = 0.05;
const MOST_NEAR_MISSES: f64 = 0.1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Capacity {
    /// Only where the run straddles it.
    pub capacity_tokens: Option<u64>,
    pub capacity_min_tokens: Option<u64>,
    pub capacity_max_tokens: Option<u64>,
    pub capacity_gb: Option<f64>,
    /// False where hits and misses come at all distances, so that no size explains them.
    #[serde(skip)]
    pub is_erratic: bool,
    /// The hits and misses that it does not explain.
    #[serde(skip)]
    pub contradictions: usize,
}

impl Capacity {
    pub fn between(min: Option<u64>, best: Option<u64>, max: Option<u64>) -> Self {
        let is_straddled = min.zip(max).is_some_and(|(min, max)| max as f64 <= NEAR * min as f64);
        Self {
            capacity_tokens: best.filter(|_| is_straddled),
            capacity_min_tokens: min,
            capacity_max_tokens: max,
            ..Self::default()
        }
    }

    pub fn sized(self, bytes_per_token: Option<u64>) -> Self {
        let gigabytes = self
            .capacity_tokens
            .zip(bytes_per_token)
            .map(|(tokens, bytes)| tokens as f64 * bytes as f64 / 1e9);
        Self { capacity_gb: gigabytes, ..self }
    }
}

/// What does not tell of a cache's size.
#[derive(Clone, Copy)]
pub struct Exemptions {
    pub block_size: u32,
    /// A server with a cache for each slot need not share even the template's opening.
    pub opening_tokens: u32,
    /// Hosted APIs cache no shorter prefix.
    pub shortest_hit: u32,
}

/// What one request shows of the cache's capacity, as reuse distances.
struct CapacityEvidence {
    hit: Option<u64>,
    miss: Option<u64>,
    deepest: u64,
    is_later_turn: bool,
}

impl Exemptions {
    /// The distance of the first block that was certainly missed, if a larger cache would have held it.
    pub fn first_miss(&self, hit: u32, ideal_hit: &IdealHit) -> Option<u64> {
        let missed = hit
            .max(self.opening_tokens)
            .saturating_add(ideal_hit.tolerance)
            .saturating_add(self.block_size);
        let (distance, stretch) = ideal_hit.locate(missed)?;
        (!stretch.is_flushed && ideal_hit.on_replica >= self.shortest_hit).then_some(distance)
    }

    fn evidence(
        &self,
        request: &AuditedRequest,
        hit: u32,
        ideal_hit: &IdealHit,
    ) -> Option<CapacityEvidence> {
        let last_hit =
            ideal_hit.locate(hit.min(ideal_hit.on_replica).saturating_sub(ideal_hit.tolerance));
        // Some servers keep no answers, and a model may spell one in other tokens than its tokenizer.
        let missed_prompt = hit.saturating_add(ideal_hit.tolerance) < ideal_hit.prompted;
        Some(CapacityEvidence {
            hit: last_hit.map(|(distance, _)| distance),
            miss: self.first_miss(hit, ideal_hit).filter(|_| missed_prompt),
            deepest: ideal_hit.locate(ideal_hit.on_replica)?.0,
            is_later_turn: request.record.turn > 1,
        })
    }
}

/// `hit` gives the tokens that the tiers in question supplied.
pub fn fit(
    requests: &[AuditedRequest],
    exemptions: Exemptions,
    hit: impl Fn(&AuditedRequest) -> Option<u32> + Sync,
) -> Capacity {
    let evidence_of = |request: &AuditedRequest| {
        exemptions.evidence(request, hit(request)?, request.ideal_hit.as_ref()?)
    };
    let all_evidence: Vec<CapacityEvidence> = requests.par_iter().filter_map(evidence_of).collect();
    let sorted = |pick: fn(&CapacityEvidence) -> Option<u64>| {
        let mut distances: Vec<u64> = all_evidence.iter().filter_map(pick).collect();
        distances.sort_unstable();
        distances
    };
    let (hits, misses) = (sorted(|evidence| evidence.hit), sorted(|evidence| evidence.miss));
    let up_to = |distances: &[u64], size: f64| {
        distances.partition_point(|&distance| distance as f64 <= size)
    };
    let contradicted =
        |size: u64| hits.len() - up_to(&hits, size as f64) + up_to(&misses, size as f64);

    // The count stays the same from one of these to the next.
    let mut sizes = [&[0], &hits[..], &misses[..]].concat();
    sizes.sort_unstable();
    sizes.dedup();
    let counts: Vec<usize> = sizes.par_iter().map(|&size| contradicted(size)).collect();
    let best = (0..sizes.len()).rev().min_by_key(|&at| counts[at]).expect("zero is a size");

    // Contradictions close by show the noise, and any size within two deviations of it is plausible.
    let size = sizes[best] as f64;
    let noise = (up_to(&hits, size * NEAR) - up_to(&hits, size))
        + (up_to(&misses, size) - up_to(&misses, size / NEAR));
    let is_implausible =
        |at: &usize| counts[*at] as f64 > counts[best] as f64 + 2.0 * (noise as f64).sqrt();
    let min = sizes[(0..best).rev().find(is_implausible).map_or(0, |at| at + 1)];
    let max = (best..sizes.len()).find(is_implausible).map(|at| sizes[at] - 1);
    if is_erratic(&all_evidence, min, max) {
        return Capacity { is_erratic: true, contradictions: counts[best], ..Capacity::default() };
    }
    let middle = sizes.get(best + 1).map(|next| sizes[best].midpoint(next - 1));
    // Where counts differ, there is no telling whether the tokens that the audit lacks are shared.
    let counted = requests.iter().filter_map(|request| {
        Some((server_input(request.record)?, request.ideal_hit.as_ref()?.local_input))
    });
    let unscale = if let Scale::Ratio(ratio) = Scale::between(counted) { 1.0 / ratio } else { 1.0 };
    let (min, max) = (
        (min as f64 * unscale.min(1.0)) as u64,
        max.map(|max| (max as f64 * unscale.max(1.0)) as u64),
    );
    Capacity {
        contradictions: counts[best],
        ..Capacity::between(Some(min).filter(|&min| min > 0), middle, max)
    }
}

fn is_erratic(all_evidence: &[CapacityEvidence], min: u64, max: Option<u64>) -> bool {
    let (near, far) =
        ((min as f64 / NEAR) as u64, max.map_or(u64::MAX, |max| (max as f64 * NEAR) as u64));
    let count = |is_so: &dyn Fn(&CapacityEvidence) -> bool| {
        all_evidence.iter().filter(|evidence| is_so(evidence)).count()
    };
    let are_many = |strays: usize, among: usize, share: f64| {
        strays >= FEWEST_STRAYS && strays as f64 > share * among as f64
    };
    let is_near_miss = |evidence: &CapacityEvidence| {
        evidence.is_later_turn && evidence.miss.is_some_and(|miss| miss < near)
    };
    let is_near = |evidence: &CapacityEvidence| {
        evidence.is_later_turn && (evidence.deepest < near || is_near_miss(evidence))
    };
    are_many(
        count(&|evidence| evidence.hit > Some(far)),
        count(&|evidence| evidence.deepest > far),
        MOST_FAR_HITS,
    ) || are_many(count(&is_near_miss), count(&is_near), MOST_NEAR_MISSES)
}
