//! Sorting, quantiles and groups of a column of numbers, which polars does.
//!
//! Only its generic code is optimised, as that is compiled with this crate. So a column is sorted
//! here, and its quantiles are then look-ups.

use polars::prelude::*;

/// The values that are known, in ascending order.
pub struct Sorted(Float64Chunked);

impl Sorted {
    pub fn of(column: &Float64Chunked) -> Self {
        // The callers already keep every core busy.
        let sorted = column.sort_with(SortOptions::default().with_multithreaded(false));
        let unknown = sorted.null_count();
        Self(sorted.slice(unknown as i64, sorted.len() - unknown))
    }

    pub fn of_values(values: Vec<f64>) -> Self {
        Self::of(&Float64Chunked::from_vec(PlSmallStr::EMPTY, values))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn mean(&self) -> Option<f64> {
        self.0.mean()
    }

    /// The sample's standard deviation.
    pub fn std(&self) -> Option<f64> {
        self.0.std(1)
    }

    /// Interpolates linearly between the two nearest ranks, as pandas does.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        self.0.quantile(share, QuantileMethod::Linear).ok().flatten()
    }
}

/// Groups the items by ascending key, and leaves out those that have none. A group keeps their order.
pub fn group_by<T: Copy>(
    items: &[T],
    key_of: impl Fn(T) -> Option<u64>,
) -> impl Iterator<Item = (u64, Vec<T>)> {
    let keys: UInt64Chunked = items.iter().map(|&item| key_of(item)).collect();
    let groups = keys.group_tuples(false, false).expect("numbers can be grouped").into_idx();
    let mut keyed = Vec::new();
    for (first, places) in groups {
        if let Some(key) = keys.get(first as usize) {
            keyed.push((key, places));
        }
    }
    keyed.sort_unstable_by_key(|(key, _)| *key);
    keyed
        .into_iter()
        .map(|(key, places)| (key, places.iter().map(|&place| items[place as usize]).collect()))
}
