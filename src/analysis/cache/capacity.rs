//! How many tokens a cache holds, as far as a run shows it.

use serde::Serialize;

/// A rough size is given if its bounds are within this factor of each other.
const WIDEST_ROUGH_BOUNDS: f64 = 1.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Capacity {
    /// The size, which is known only where the bounds are close.
    pub capacity_tokens: Option<u64>,
    pub capacity_min_tokens: Option<u64>,
    pub capacity_max_tokens: Option<u64>,
    pub capacity_gb: Option<f64>,
}

impl Capacity {
    /// The capacity of a cache whose reach varies, or that was seen only indirectly.
    pub fn roughly(min: Option<u64>, best: Option<u64>, max: Option<u64>) -> Self {
        let mut capacity = Self::between(min, max);
        if let (Some(min), Some(max)) = (min, max)
            && max as f64 <= WIDEST_ROUGH_BOUNDS * min as f64
        {
            capacity.capacity_tokens = best;
        }
        capacity
    }

    pub fn between(min: Option<u64>, max: Option<u64>) -> Self {
        Self { capacity_min_tokens: min, capacity_max_tokens: max, ..Self::default() }
    }

    /// Adds the size in gigabytes.
    pub fn sized(self, bytes_per_token: Option<u64>) -> Self {
        let gigabytes = self
            .capacity_tokens
            .zip(bytes_per_token)
            .map(|(tokens, bytes)| tokens as f64 * bytes as f64 / 1e9);
        Self { capacity_gb: gigabytes, ..self }
    }
}
