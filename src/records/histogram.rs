//! Spans that are too many to keep one by one.

use serde::{Deserialize, Serialize};

/// Collects nanoseconds, to within 0.05%.
pub struct Histogram(hdrhistogram::Histogram<u64>);

/// Ascending pairs of nanoseconds and count. Two sets merge by adding the counts.
pub type Buckets = Vec<(u64, u64)>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histograms {
    /// Gaps between the chunks of successful measured requests.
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
    pub fn add(&mut self, spans_ns: &[u64]) {
        for &span in spans_ns {
            self.0.record(span).expect("the histogram grows as needed");
        }
    }

    pub fn buckets(&self) -> Buckets {
        let steps = self.0.iter_recorded();
        steps
            .map(|step| (self.0.median_equivalent(step.value_iterated_to()), step.count_at_value()))
            .collect()
    }
}
