//! The hit rate that an LRU cache of any size would have had.

use serde::Serialize;

use super::case::Case;

/// "Enough" is the size that reaches this share of the ideal. The last percent can take any size.
const ENOUGH: f64 = 0.99;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CurvePoint {
    pub capacity_tokens: u64,
    pub hit_rate: f64,
    #[serde(skip)]
    pub is_asked_for: bool,
}

/// A stretch hits a token more for each token of room from its start to its end.
pub struct Curve {
    starts: Ramps,
    ends: Ramps,
    input: u64,
}

/// Ascending sizes, each with the sum of those up to it.
struct Ramps(Vec<(u64, u128)>);

impl Ramps {
    fn new(mut sizes: Vec<u64>) -> Self {
        sizes.sort_unstable();
        let mut sum = 0;
        let summed = sizes.into_iter().map(|size| {
            sum += u128::from(size);
            (size, sum)
        });
        Self(summed.collect())
    }

    fn room_beyond_each(&self, capacity: u64) -> u128 {
        let passed = self.0.partition_point(|(size, _)| *size < capacity);
        passed as u128 * u128::from(capacity) - self.0[..passed].last().map_or(0, |(_, sum)| *sum)
    }
}

/// 1, 2, 3 and 5 times each power of ten.
pub fn round_sizes() -> impl Iterator<Item = u64> {
    (0..16).flat_map(|power| [1, 2, 3, 5].map(|digit| digit * 10u64.pow(power)))
}

impl Curve {
    /// None if no request was audited.
    pub fn of(cases: &[&Case]) -> Option<Self> {
        let audited = || cases.iter().filter_map(|case| Some((case.input, case.chance.as_ref()?)));
        let stretches = audited().flat_map(|(_, chance)| &chance.stretches);
        let (starts, ends) = stretches
            .map(|stretch| (stretch.before, stretch.before + u64::from(stretch.tokens)))
            .unzip();
        let input = audited().map(|(input, _)| u64::from(input)).sum();
        (input > 0).then(|| Self { starts: Ramps::new(starts), ends: Ramps::new(ends), input })
    }

    pub fn at(&self, capacity_tokens: u64) -> CurvePoint {
        let hits = self.starts.room_beyond_each(capacity_tokens)
            - self.ends.room_beyond_each(capacity_tokens);
        CurvePoint {
            capacity_tokens,
            hit_rate: hits as f64 / self.input as f64,
            is_asked_for: false,
        }
    }

    /// Beyond it nothing is gained.
    fn largest_distance(&self) -> Option<u64> {
        Some(self.ends.0.last()?.0)
    }

    /// Rounded up to two digits. None if there is nothing to reuse.
    pub fn enough(&self) -> Option<CurvePoint> {
        let target = ENOUGH * self.at(self.largest_distance()?).hit_rate;
        let sizes =
            (0..15).flat_map(|power| (10..100).map(move |digits| digits * 10u64.pow(power)));
        sizes.map(|size| self.at(size)).find(|point| point.hit_rate >= target)
    }

    /// At round sizes over the range in which it rises, around the capacity, and at those asked for.
    pub fn points(&self, capacity: Option<u64>, asked_for: &[u64]) -> Vec<CurvePoint> {
        let largest = self.largest_distance().unwrap_or(0);
        let last = round_sizes().find(|&size| size >= largest).filter(|_| largest > 0).unwrap_or(0);
        let multiples = capacity.into_iter().flat_map(|size| [size / 2, size, 2 * size, 4 * size]);
        let others = multiples.chain(asked_for.iter().copied());
        let mut sizes: Vec<u64> = round_sizes()
            .filter(|size| (last / 1000..=last).contains(size))
            .chain(others)
            .collect();
        sizes.sort_unstable();
        sizes.dedup();
        sizes
            .into_iter()
            .map(|size| CurvePoint { is_asked_for: asked_for.contains(&size), ..self.at(size) })
            .collect()
    }
}
