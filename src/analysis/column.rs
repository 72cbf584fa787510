//! Quantiles and groups of a column of numbers, which polars works out.

use polars::prelude::*;
use polars::series::IsSorted;

/// The values that are known, in ascending order.
pub struct Sorted(Float64Chunked);

impl Sorted {
    pub fn of(column: &Float64Chunked) -> Self {
        Self::of_values(column.iter().flatten().collect())
    }

    /// polars is built without optimisation, which makes its own sort many times as slow. Once the
    /// values are sorted, each quantile is a look-up.
    pub fn of_values(mut values: Vec<f64>) -> Self {
        values.sort_unstable_by(f64::total_cmp);
        let mut column = Float64Chunked::from_vec(PlSmallStr::EMPTY, values);
        column.set_sorted_flag(IsSorted::Ascending);
        Self(column)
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

/// Groups the places of the keys by ascending key, and leaves out those that have none.
pub fn group_by(
    keys: impl Iterator<Item = Option<u64>>,
) -> impl Iterator<Item = (u64, Vec<usize>)> {
    let keys: UInt64Chunked = keys.collect();
    let groups = keys.group_tuples(false, false).expect("numbers can be grouped").into_idx();
    let mut keyed = Vec::new();
    for (first, places) in groups {
        if let Some(key) = keys.get(first as usize) {
            keyed.push((key, places));
        }
    }
    keyed.sort_unstable_by_key(|(key, _)| *key);
    keyed.into_iter().map(|(key, places)| (key, places.iter().map(|&own| own as usize).collect()))
}
