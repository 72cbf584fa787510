//! The figures of the last few seconds' successful requests.

use std::collections::VecDeque;

use crate::analysis::{ReportedCounts, Statistic, cached_and_input};
use crate::records::Record;

/// "Recent" is this long, or as long as the fewest requests took, whichever is longer.
const SPAN_MS: f64 = 10_000.0;
const FEWEST_REQUESTS: usize = 30;
/// This bounds the cost of a percentile, which is worked out several times a second.
const MOST_REQUESTS: usize = 2000;

pub struct RecentRequests {
    /// The requests are those that ended after this time.
    since_ms: f64,
    requests: VecDeque<RecentRequest>,
    reported: ReportedCounts,
}

struct RecentRequest {
    end_ms: f64,
    ttft_ms: Option<f64>,
    tpot_ms: Option<f64>,
    output_tokens: Option<u32>,
    /// The cached tokens and all the input's, if the server sent its usage.
    hit: Option<(u32, u32)>,
}

impl RecentRequests {
    pub fn new(start_ms: f64) -> Self {
        Self { since_ms: start_ms, requests: VecDeque::new(), reported: ReportedCounts::default() }
    }

    pub fn add(&mut self, record: &Record) {
        self.reported.add(record);
        self.requests.push_back(RecentRequest {
            end_ms: record.end_time_ms,
            ttft_ms: record.ttft_ms,
            tpot_ms: record.live_tpot(),
            output_tokens: record.output_num_tokens,
            hit: cached_and_input(record),
        });
        self.forget_old(record.end_time_ms);
    }

    pub fn forget_old(&mut self, now_ms: f64) {
        while let Some(oldest) = self.requests.front() {
            let is_old = now_ms - oldest.end_ms > SPAN_MS && self.requests.len() > FEWEST_REQUESTS;
            if !is_old && self.requests.len() <= MOST_REQUESTS {
                break;
            }
            self.since_ms = self.since_ms.max(oldest.end_ms);
            self.requests.pop_front();
        }
    }

    pub fn span_sec(&self, now_ms: f64) -> f64 {
        (now_ms - self.since_ms) / 1e3
    }

    pub fn len(&self) -> usize {
        self.requests.len()
    }

    /// It is unknown unless the server counted every answer.
    pub fn output_tokens(&self) -> Option<f64> {
        self.requests.iter().map(|request| request.output_tokens.map(f64::from)).sum()
    }

    pub fn ttft_ms(&self, share: f64) -> Option<f64> {
        Statistic::Quantile(share).of(self.requests.iter().filter_map(|own| own.ttft_ms).collect())
    }

    pub fn median_tpot_ms(&self) -> Option<f64> {
        Statistic::MEDIAN.of(self.requests.iter().filter_map(|own| own.tpot_ms).collect())
    }

    pub fn hit_rate(&self) -> Option<f64> {
        self.reported.hit_rate(self.requests.iter().filter_map(|request| request.hit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::TokenSource;

    #[test]
    fn a_count_that_is_left_out_is_a_miss_once_one_has_come() {
        let mut recent = RecentRequests::new(0.0);
        let rates = [None, Some(900), None].map(|cached_tokens| {
            recent.add(&Record {
                cached_tokens,
                input_num_tokens: Some(1000),
                token_source: Some(TokenSource::Server),
                ..Record::default()
            });
            recent.hit_rate()
        });
        assert_eq!(rates, [None, Some(0.45), Some(0.3)]);
    }
}
