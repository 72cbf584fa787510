//! Sums over a set of requests.

use serde::Serialize;

use crate::records::{Record, TokenSource};

/// A total that misses more of its parts than this is unknown, and not merely a little low.
const MOST_UNCOUNTED_SHARE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tokens<T> {
    pub input: Option<T>,
    /// Cached, uncached and reasoning tokens are those of requests with the server's usage.
    pub cached: Option<T>,
    pub uncached: Option<T>,
    pub output: Option<T>,
    pub reasoning: Option<T>,
}

/// Which optional counts the server gave at least once. Servers leave out a zero, so from then
/// on a usage without the count means none.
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
        let sum = |records: &[&Record], field: fn(&Record) -> Option<u32>| -> u64 {
            records.iter().filter_map(|record| field(record)).map(u64::from).sum()
        };
        let total = |field: fn(&Record) -> Option<u32>| {
            let uncounted = records.iter().filter(|record| field(record).is_none()).count();
            (!records.is_empty() && uncounted as f64 <= MOST_UNCOUNTED_SHARE * records.len() as f64)
                .then(|| sum(records, field))
        };
        let is_sound = |record: &&Record| {
            record.token_source == Some(TokenSource::Server) && !claims_too_many_cached(record)
        };
        let with_usage: Vec<&Record> = records.iter().copied().filter(is_sound).collect();
        let optional = |is_reported: bool, field| {
            (is_reported && !with_usage.is_empty()).then(|| sum(&with_usage, field))
        };
        let cached = optional(reported.cached, |record| record.cached_tokens);
        Self {
            input: total(|record| record.input_num_tokens),
            cached,
            uncached: cached
                .map(|cached| sum(&with_usage, |record| record.input_num_tokens) - cached),
            output: total(|record| record.output_num_tokens),
            reasoning: optional(reported.reasoning, |record| record.reasoning_tokens),
        }
    }

    pub(super) fn hit_rate(&self) -> Option<f64> {
        Some(
            self.cached? as f64
                / Some(self.cached? + self.uncached?).filter(|&input| input > 0)? as f64,
        )
    }

    pub(super) fn per_second(&self, runtime_sec: Option<f64>) -> Tokens<f64> {
        let [input, cached, uncached, output, reasoning] =
            [self.input, self.cached, self.uncached, self.output, self.reasoning]
                .map(|total| rate(total?, runtime_sec));
        Tokens { input, cached, uncached, output, reasoning }
    }
}

pub fn claims_too_many_cached(record: &Record) -> bool {
    record.cached_tokens > record.input_num_tokens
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
