//! Counts, sums and rates over a set of requests.

use serde::Serialize;

use crate::records::{Facts, Fields, Record, RecordTable, Row, Run};

/// If more than this share of the requests lack a count, the total is unknown, and not merely a
/// little low.
const MOST_UNCOUNTED_SHARE: f64 = 0.05;

#[derive(Serialize)]
pub struct Requests {
    pub sent: u64,
    pub ok: u64,
    pub failed: u64,
}

impl Requests {
    pub(super) fn of(records: &[Row]) -> Self {
        let sent = records.len() as u64;
        let ok = records.iter().filter(|record| record.is_ok()).count() as u64;
        Self { sent, ok, failed: sent - ok }
    }
}

/// Totals or rates of tokens. The cached, uncached and reasoning tokens cover only the requests
/// for which the server sent its usage.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tokens<T> {
    pub input: Option<T>,
    pub cached: Option<T>,
    pub uncached: Option<T>,
    pub output: Option<T>,
    pub reasoning: Option<T>,
}

/// Which optional counts the server gave at least once. Servers leave out a zero, so once a server
/// has given a count, a usage without it means zero.
#[derive(Clone, Copy, Default)]
pub struct ReportedCounts {
    cached: bool,
    reasoning: bool,
}

impl ReportedCounts {
    pub fn of(records: &RecordTable) -> Self {
        Self {
            cached: records.iter().any(|record| record.cached_tokens().is_some()),
            reasoning: records.iter().any(|record| record.reasoning_tokens().is_some()),
        }
    }

    /// Takes in one more record of a load that is going on.
    pub fn add(&mut self, record: &Record) {
        self.cached |= record.cached_tokens.is_some();
        self.reasoning |= record.reasoning_tokens.is_some();
    }

    pub fn has_cached(self) -> bool {
        self.cached
    }

    /// It is None for a request that failed, or that the server gave no usable count for.
    pub fn cached_of(self, record: Row) -> Option<u32> {
        let (cached, _) = cached_and_input(record)?;
        if self.cached { Some(cached) } else { None }
    }

    /// `counts` are those of `cached_and_input`.
    pub fn hit_rate(self, counts: impl Iterator<Item = (u32, u32)>) -> Option<f64> {
        if self.cached { share_of_sums(counts) } else { None }
    }
}

/// What a request adds to a hit rate, provided that the server reports cached tokens at all.
pub fn cached_and_input<'a>(record: impl Fields<'a>) -> Option<(u32, u32)> {
    if !record.is_ok() || !has_sound_usage(record) {
        return None;
    }
    Some((record.cached_tokens().unwrap_or(0), record.input_num_tokens()?))
}

impl Tokens<u64> {
    pub(super) fn of(records: &[Row], reported: ReportedCounts) -> Self {
        let mut tokens = Self {
            input: total_if_mostly_counted(records, |record| record.input_num_tokens()),
            cached: None,
            uncached: None,
            output: total_if_mostly_counted(records, |record| record.output_num_tokens()),
            reasoning: None,
        };
        let with_usage = records.iter().copied().filter(|&record| has_sound_usage(record));
        if with_usage.clone().next().is_none() {
            return tokens;
        }
        if reported.cached {
            let input = total(with_usage.clone().map(Row::input_num_tokens));
            let cached = total(with_usage.clone().map(Row::cached_tokens));
            tokens.cached = Some(cached);
            tokens.uncached = Some(input - cached);
        }
        if reported.reasoning {
            tokens.reasoning = Some(total(with_usage.map(Row::reasoning_tokens)));
        }
        tokens
    }

    pub(super) fn hit_rate(&self) -> Option<f64> {
        let cached = self.cached?;
        share(cached, cached + self.uncached?)
    }

    pub(super) fn per_second(&self, runtime_sec: Option<f64>) -> Tokens<f64> {
        let per_second = |total: Option<u64>| rate(total?, runtime_sec);
        Tokens {
            input: per_second(self.input),
            cached: per_second(self.cached),
            uncached: per_second(self.uncached),
            output: per_second(self.output),
            reasoning: per_second(self.reasoning),
        }
    }
}

fn total(counts: impl Iterator<Item = Option<u32>>) -> u64 {
    counts.flatten().map(u64::from).sum()
}

fn total_if_mostly_counted(records: &[Row], count: fn(Row) -> Option<u32>) -> Option<u64> {
    let counts = records.iter().map(|&record| count(record));
    let uncounted = counts.clone().filter(Option::is_none).count();
    if records.is_empty() || uncounted as f64 > MOST_UNCOUNTED_SHARE * records.len() as f64 {
        return None;
    }
    Some(total(counts))
}

pub fn has_sound_usage<'a>(record: impl Fields<'a>) -> bool {
    record.has_usage() && !claims_too_many_cached(record)
}

pub fn claims_too_many_cached<'a>(record: impl Fields<'a>) -> bool {
    record.cached_tokens() > record.input_num_tokens()
}

/// The part over the whole, or None if the whole is zero.
pub fn share(part: u64, whole: u64) -> Option<f64> {
    if whole == 0 {
        return None;
    }
    Some(part as f64 / whole as f64)
}

/// The sum of the parts over the sum of the wholes, from pairs of a part and its whole.
pub fn share_of_sums(pairs: impl Iterator<Item = (u32, u32)>) -> Option<f64> {
    let mut parts = 0;
    let mut wholes = 0;
    for (part, whole) in pairs {
        parts += u64::from(part);
        wholes += u64::from(whole);
    }
    share(parts, wholes)
}

/// The total per second, or None if the runtime is unknown or zero.
pub fn rate(total: u64, runtime_sec: Option<f64>) -> Option<f64> {
    let seconds = runtime_sec?;
    if seconds > 0.0 { Some(total as f64 / seconds) } else { None }
}

/// The time from the earliest start to the latest end. The last request to start need not be the
/// last to end.
pub fn runtime_sec(records: &[Row]) -> Option<f64> {
    let start = records.iter().filter_map(|record| record.start_time_ms()).reduce(f64::min)?;
    let end = records.iter().map(|record| record.end_time_ms()).reduce(f64::max)?;
    Some((end - start) / 1e3)
}

/// Rates go by the time that the successes span, which shrinks if the server stops answering. This
/// is how long the load really lasted, if that is much longer than their `runtime`.
pub fn longer_sending_sec(run: &Run, measured: &[Row], runtime: f64) -> Option<f64> {
    /// The successes must span at least this share of the load.
    const LEAST_COVERED: f64 = 0.8;
    let starts = measured.iter().filter_map(|record| record.start_time_ms());
    let first_start = starts.clone().reduce(f64::min)?;
    let mut sending = (starts.reduce(f64::max)? - first_start) / 1e3;
    // Clients that were told to come back later were still waiting when the time was up.
    if let Some(duration) = run.info.reached_duration()
        && ends_in_failure(measured)
    {
        sending = sending.max(duration);
    }
    if runtime < LEAST_COVERED * sending { Some(sending) } else { None }
}

/// Whether the last request to start has failed.
pub fn ends_in_failure(measured: &[Row]) -> bool {
    let last = measured.iter().max_by(|a, b| a.began_ms().total_cmp(&b.began_ms()));
    last.is_some_and(|record| !record.is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::TokenSource;

    #[test]
    fn a_hit_rate_counts_only_sound_usage_and_needs_one_count_of_cached_tokens() {
        let with_cached = |cached_tokens: Option<u32>| Record {
            token_source: Some(TokenSource::Server),
            input_num_tokens: Some(100),
            cached_tokens,
            ..Record::default()
        };
        let records = [
            with_cached(None),
            with_cached(Some(50)),
            with_cached(Some(500)),
            Record { token_source: None, ..with_cached(Some(100)) },
        ];
        let mut reported = ReportedCounts::default();
        assert_eq!(reported.hit_rate(records[..1].iter().filter_map(cached_and_input)), None);
        reported.add(&records[1]);
        assert_eq!(reported.hit_rate(records[..1].iter().filter_map(cached_and_input)), Some(0.0));
        assert_eq!(reported.hit_rate(records.iter().filter_map(cached_and_input)), Some(0.25));
    }
}
