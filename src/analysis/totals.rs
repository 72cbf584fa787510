//! Sums over a set of requests.

use serde::Serialize;

use crate::records::Record;

/// A total is unknown if any of its parts is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tokens<T> {
    pub input: Option<T>,
    pub cached: Option<T>,
    pub uncached: Option<T>,
    pub output: Option<T>,
    pub reasoning: Option<T>,
}

/// Which optional counts the server gave at least once. Servers leave out a zero, so from then
/// on an absent count means none.
#[derive(Clone, Copy)]
pub struct Reported {
    cached: bool,
    reasoning: bool,
}

impl Reported {
    pub fn of(records: &[Record]) -> Self {
        Self {
            cached: records.iter().any(|record| record.cached_tokens.is_some()),
            reasoning: records.iter().any(|record| record.reasoning_tokens.is_some()),
        }
    }
}

impl Tokens<u64> {
    pub(super) fn of(records: &[&Record], reported: Reported) -> Self {
        let total = |field: fn(&Record) -> Option<u32>, absent_is_zero: bool| {
            let parts = records
                .iter()
                .map(|record| field(record).or(absent_is_zero.then_some(0)).map(u64::from));
            parts.sum::<Option<u64>>().filter(|_| !records.is_empty())
        };
        let input = total(|record| record.input_num_tokens, false);
        let cached = total(|record| record.cached_tokens, reported.cached);
        Self {
            input,
            cached,
            uncached: input.zip(cached).and_then(|(input, cached)| input.checked_sub(cached)),
            output: total(|record| record.output_num_tokens, false),
            reasoning: total(|record| record.reasoning_tokens, reported.reasoning),
        }
    }

    pub(super) fn hit_rate(&self) -> Option<f64> {
        Some(self.cached? as f64 / self.input.filter(|&input| input > 0)? as f64)
    }

    pub(super) fn per_second(&self, runtime_sec: Option<f64>) -> Tokens<f64> {
        let [input, cached, uncached, output, reasoning] =
            [self.input, self.cached, self.uncached, self.output, self.reasoning]
                .map(|total| rate(total?, runtime_sec));
        Tokens { input, cached, uncached, output, reasoning }
    }
}

pub fn rate(total: u64, runtime_sec: Option<f64>) -> Option<f64> {
    Some(total as f64 / runtime_sec.filter(|&seconds| seconds > 0.0)?)
}

/// From the earliest start to the latest end, which need not be the end of the last to start.
pub fn runtime_sec(records: &[&Record]) -> Option<f64> {
    let start = records.iter().filter_map(|record| record.start_time_ms).reduce(f64::min)?;
    let end = records.iter().map(|record| record.end_time_ms).reduce(f64::max)?;
    Some((end - start) / 1e3)
}
