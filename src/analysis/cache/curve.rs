//! The hit rate that an LRU cache of any size would have had.
//!
//! This is Mattson's stack distance method: an LRU cache hits exactly those tokens whose reuse
//! distance is at most its size, so one replay gives the hit rate at every size.

use rayon::prelude::*;
use serde::Serialize;

use super::request::AuditedRequests;
use super::stretch::Stretch;
use crate::base::packed::Packed;

/// A size is enough if it reaches this share of the ideal hit rate. The last percent can take a
/// cache of any size.
const ENOUGH: f64 = 0.99;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CurvePoint {
    pub capacity_tokens: u64,
    pub hit_rate: f64,
    /// Whether `--cache-sizes` names this size.
    #[serde(skip)]
    pub is_asked_for: bool,
}

#[derive(Default)]
pub struct Curve {
    /// These two hold the fields of all the requests' stretches.
    before: Packed,
    tokens: Packed,
    num_stretches: usize,
    input_tokens: u64,
    /// The size beyond which a cache gains nothing. It is None if there is nothing to reuse.
    largest_distance: Option<u64>,
}

/// The sizes that are 1, 2, 3 or 5 times a power of ten, in ascending order.
pub fn round_sizes() -> impl Iterator<Item = u64> {
    (0..16).flat_map(|power| [1, 2, 3, 5].map(|digit| digit * 10u64.pow(power)))
}

/// The sizes that have two significant digits, in ascending order.
fn two_digit_sizes() -> impl Iterator<Item = u64> {
    (0..15).flat_map(|power| (10..100).map(move |digits| digits * 10u64.pow(power)))
}

impl Curve {
    /// The curve of the measured successes, or None if none of them was audited.
    pub fn of(requests: &AuditedRequests) -> Option<Self> {
        let mut curve = Self::default();
        for request in requests.measured_successes() {
            let Some(ideal_hit) = request.ideal_hit() else { continue };
            curve.input_tokens += u64::from(request.input());
            for Stretch { before, tokens, .. } in ideal_hit.stretches.iter() {
                curve.before.set(curve.num_stretches, before);
                curve.tokens.set(curve.num_stretches, tokens.into());
                curve.num_stretches += 1;
                curve.largest_distance =
                    curve.largest_distance.max(Some(before + u64::from(tokens)));
            }
        }
        if curve.input_tokens > 0 { Some(curve) } else { None }
    }

    pub fn at(&self, capacity_tokens: u64) -> CurvePoint {
        let held = |place| {
            capacity_tokens.saturating_sub(self.before.get(place)).min(self.tokens.get(place))
        };
        let hits: u64 = (0..self.num_stretches).into_par_iter().map(held).sum();
        CurvePoint {
            capacity_tokens,
            hit_rate: hits as f64 / self.input_tokens as f64,
            is_asked_for: false,
        }
    }

    /// The smallest size that is enough, rounded up to two digits. It is None if there is nothing
    /// to reuse.
    pub fn enough(&self) -> Option<CurvePoint> {
        let target = ENOUGH * self.at(self.largest_distance?).hit_rate;
        let sizes: Vec<u64> = two_digit_sizes().collect();
        let too_small = sizes.partition_point(|&size| self.at(size).hit_rate < target);
        Some(self.at(*sizes.get(too_small)?))
    }

    /// The points to show: at round sizes over the range in which the curve rises, around the
    /// capacity, and at the sizes that were asked for.
    pub fn points(&self, capacity: Option<u64>, asked_for: &[u64]) -> Vec<CurvePoint> {
        let mut sizes = self.round_sizes_while_rising();
        if let Some(capacity) = capacity {
            sizes.extend([capacity / 2, capacity, 2 * capacity, 4 * capacity]);
        }
        sizes.extend(asked_for);
        sizes.sort_unstable();
        sizes.dedup();
        sizes
            .into_iter()
            .map(|size| CurvePoint { is_asked_for: asked_for.contains(&size), ..self.at(size) })
            .collect()
    }

    /// The first round size that holds everything, and those down to a thousandth of it.
    fn round_sizes_while_rising(&self) -> Vec<u64> {
        let largest = self.largest_distance.unwrap_or(0);
        if largest == 0 {
            return Vec::new();
        }
        let Some(last) = round_sizes().find(|&size| size >= largest) else {
            return Vec::new();
        };
        round_sizes().filter(|size| (last / 1000..=last).contains(size)).collect()
    }
}
