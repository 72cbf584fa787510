//! The hit rate that an LRU cache of any size would have had.
//!
//! This is Mattson's stack distance method: an LRU cache hits exactly those tokens whose reuse
//! distance is at most its size, so one replay gives the hit rate at every size.

use serde::Serialize;

use super::request::AuditedRequest;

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

/// Each stretch of reusable tokens covers a range of reuse distances. Between the start and the end
/// of that range, each further token of capacity hits one more of the stretch's tokens.
pub struct Curve {
    starts: SortedDistances,
    ends: SortedDistances,
    input_tokens: u64,
}

struct SortedDistances {
    ascending: Vec<u64>,
    /// The prefix sums: entry n is the sum of the n shortest distances.
    sums: Vec<u128>,
}

impl SortedDistances {
    fn new(mut distances: Vec<u64>) -> Self {
        distances.sort_unstable();
        let mut sums = Vec::with_capacity(distances.len() + 1);
        let mut sum = 0;
        sums.push(sum);
        for &distance in &distances {
            sum += u128::from(distance);
            sums.push(sum);
        }
        Self { ascending: distances, sums }
    }

    /// How far the capacity goes beyond each of the distances below it, in total.
    fn total_excess(&self, capacity: u64) -> u128 {
        let below = self.ascending.partition_point(|&distance| distance < capacity);
        below as u128 * u128::from(capacity) - self.sums[below]
    }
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
    /// The curve of the requests, or None if none of them was audited.
    pub fn of(requests: &[&AuditedRequest]) -> Option<Self> {
        let mut starts = Vec::new();
        let mut ends = Vec::new();
        let mut input_tokens = 0;
        for request in requests {
            let Some(ideal_hit) = &request.ideal_hit else { continue };
            input_tokens += u64::from(request.input);
            for stretch in &ideal_hit.stretches {
                starts.push(stretch.before);
                ends.push(stretch.before + u64::from(stretch.tokens));
            }
        }
        if input_tokens == 0 {
            return None;
        }
        Some(Self {
            starts: SortedDistances::new(starts),
            ends: SortedDistances::new(ends),
            input_tokens,
        })
    }

    pub fn at(&self, capacity_tokens: u64) -> CurvePoint {
        let hits =
            self.starts.total_excess(capacity_tokens) - self.ends.total_excess(capacity_tokens);
        CurvePoint {
            capacity_tokens,
            hit_rate: hits as f64 / self.input_tokens as f64,
            is_asked_for: false,
        }
    }

    /// The size beyond which a cache gains nothing.
    fn largest_distance(&self) -> Option<u64> {
        self.ends.ascending.last().copied()
    }

    /// The smallest size that is enough, rounded up to two digits. It is None if there is nothing
    /// to reuse.
    pub fn enough(&self) -> Option<CurvePoint> {
        let target = ENOUGH * self.at(self.largest_distance()?).hit_rate;
        two_digit_sizes().map(|size| self.at(size)).find(|point| point.hit_rate >= target)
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
        let largest = self.largest_distance().unwrap_or(0);
        if largest == 0 {
            return Vec::new();
        }
        let Some(last) = round_sizes().find(|&size| size >= largest) else {
            return Vec::new();
        };
        round_sizes().filter(|size| (last / 1000..=last).contains(size)).collect()
    }
}
