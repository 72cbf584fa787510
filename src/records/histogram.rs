//! Histograms of durations that are too many to keep one by one.

use serde::{Deserialize, Serialize};

/// An HDR histogram of nanoseconds, which keeps each value to within 0.05%.
pub struct Histogram(hdrhistogram::Histogram<u64>);

/// Ascending pairs of nanoseconds and count. Two sets merge by adding the counts.
pub type Buckets = Vec<(u64, u64)>;

/// The content of `histograms.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histograms {
    /// The gaps between the chunks of successful measured requests.
    pub itl_ns: Buckets,
    /// For each worker, how late its loop was for a timer.
    pub loop_lag_ns: Vec<Buckets>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self(hdrhistogram::Histogram::new(3).expect("three digits are supported"))
    }
}

impl Histogram {
    pub fn add(&mut self, durations_ns: &[u64]) {
        for &duration in durations_ns {
            self.0.record(duration).expect("the histogram grows as needed");
        }
    }

    /// Lists the buckets that are not empty, each by the value at its middle.
    pub fn buckets(&self) -> Buckets {
        let mut buckets = Vec::new();
        for bucket in self.0.iter_recorded() {
            let middle = self.0.median_equivalent(bucket.value_iterated_to());
            buckets.push((middle, bucket.count_at_value()));
        }
        buckets
    }
}
