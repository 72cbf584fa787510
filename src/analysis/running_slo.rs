//! An SLO's state while its run goes on, from a few sums and no list of requests.

use super::figure::Figure;
use super::metrics::{RequestMetric, TPOT};
use super::slo::Slo;
use super::statistic::Statistic;
use super::totals::{ReportedCounts, cached_and_input};
use super::value::interactivity;
use crate::records::{Facts, Record};

pub struct RunningSlo {
    pub slo: Slo,
    /// The figure so far is `sum / weight`. For a percentile, that is the share of requests that
    /// keep the bound.
    sum: f64,
    weight: f64,
    reported: ReportedCounts,
}

#[derive(Debug, PartialEq)]
pub enum SloState {
    /// No request has had the figure yet.
    Unknown,
    /// The figure needs the whole run or the tokenizer.
    JudgedAtEnd,
    Value {
        holds: bool,
        value: f64,
    },
    Percentile {
        holds: bool,
        share_within: f64,
    },
    /// A failed request counts as infinitely slow, and so spoils any mean.
    SpoiledByFailure,
}

impl RunningSlo {
    pub fn new(slo: Slo) -> Self {
        Self { slo, sum: 0.0, weight: 0.0, reported: ReportedCounts::default() }
    }

    pub fn add(&mut self, record: &Record) {
        self.reported.add(record);
        let contribution = match self.slo.figure {
            Figure::WholeRun(metric) => whole_run_contribution(metric.name, record),
            Figure::PerRequest(metric, statistic) => self.contribution(metric, statistic, record),
            Figure::Interactivity(statistic) => self.contribution(TPOT, statistic, record),
            Figure::Itl(_) => None,
        };
        if let Some((value, weight)) = contribution {
            self.sum += value;
            self.weight += weight;
        }
    }

    /// What the record adds to the sum and to the weight, for a statistic of the requests.
    fn contribution(
        &self,
        metric: RequestMetric,
        statistic: Statistic,
        record: &Record,
    ) -> Option<(f64, f64)> {
        let value = match statistic {
            Statistic::Mean if !record.is_ok() => f64::INFINITY,
            Statistic::Mean => metric.live_value(record)?,
            Statistic::Quantile(_) if !record.is_ok() => 0.0,
            Statistic::Quantile(_) => {
                f64::from(self.slo.bound.holds(self.shown(metric.live_value(record)?)))
            }
        };
        Some((value, 1.0))
    }

    /// Turns a value of the SLO's metric into one of its figure.
    fn shown(&self, value: f64) -> f64 {
        if matches!(self.slo.figure, Figure::Interactivity(_)) {
            interactivity(value)
        } else {
            value
        }
    }

    pub fn state(&self, elapsed_sec: f64) -> SloState {
        match self.slo.figure {
            Figure::WholeRun(metric) => self.whole_run_state(metric.name, elapsed_sec),
            Figure::PerRequest(_, statistic) | Figure::Interactivity(statistic) => {
                self.per_request_state(statistic)
            }
            Figure::Itl(_) => SloState::JudgedAtEnd,
        }
    }

    fn whole_run_state(&self, name: &str, elapsed_sec: f64) -> SloState {
        let value = match name {
            "hit_rate" if !self.reported.has_cached() => return SloState::Unknown,
            "success_rate" | "error_rate" | "hit_rate" => self.sum / self.weight,
            "requests_per_sec" | "output_tokens_per_sec" => self.sum / elapsed_sec,
            _ => return SloState::JudgedAtEnd,
        };
        if self.weight == 0.0 { SloState::Unknown } else { self.judge(value) }
    }

    fn per_request_state(&self, statistic: Statistic) -> SloState {
        if self.weight == 0.0 {
            return SloState::Unknown;
        }
        let mean = self.sum / self.weight;
        match statistic {
            Statistic::Mean if mean.is_infinite() => SloState::SpoiledByFailure,
            Statistic::Mean => self.judge(self.shown(mean)),
            Statistic::Quantile(share) => {
                // Interactivity falls as TPOT rises, so its percentiles count from the other end.
                let is_reversed = matches!(self.slo.figure, Figure::Interactivity(_));
                let keeps_lowest = self.slo.bound.is_upper != is_reversed;
                let needed = if keeps_lowest { share } else { 1.0 - share };
                SloState::Percentile { holds: mean > 0.0 && mean >= needed, share_within: mean }
            }
        }
    }

    fn judge(&self, value: f64) -> SloState {
        SloState::Value { holds: self.slo.bound.holds(value), value }
    }
}

/// What the record adds to the sum and to the weight, for the whole run's metric of this name.
fn whole_run_contribution(name: &str, record: &Record) -> Option<(f64, f64)> {
    let is_ok = record.is_ok();
    match name {
        "success_rate" | "requests_per_sec" => Some((f64::from(is_ok), 1.0)),
        "error_rate" => Some((f64::from(!is_ok), 1.0)),
        "output_tokens_per_sec" if is_ok => Some((f64::from(record.output_num_tokens?), 1.0)),
        "hit_rate" => cached_and_input(record).map(|(cached, input)| (cached.into(), input.into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::failure::Outcome;
    use crate::records::TokenSource;

    /// Nine requests with a TTFT and a TPOT of 10 to 90 ms, and then as many failures.
    fn state(slo: &str, failures: usize) -> SloState {
        let mut running = RunningSlo::new(slo.parse().unwrap());
        for step in 1..=9 {
            let ms = Some(10.0 * f64::from(step));
            running.add(&Record { ttft_ms: ms, tpot_ms: ms, ..Record::default() });
        }
        for _ in 0..failures {
            running.add(&Record { outcome: Outcome::Timeout, ..Record::default() });
        }
        running.state(3.0)
    }

    #[test]
    fn the_state_so_far_counts_a_failure_as_the_worst_request() {
        let percentile = |holds, share_within| SloState::Percentile { holds, share_within };
        assert_eq!(state("ttft_ms.p90<=90", 1), percentile(true, 0.9));
        assert_eq!(state("ttft_ms.p90<90", 1), percentile(false, 0.8));
        assert_eq!(state("ttft_ms.p10>=20", 1), percentile(false, 0.8));
        assert_eq!(state("interactivity.p90>=20", 1), percentile(false, 0.5));
        assert_eq!(state("interactivity.p50>=20", 1), percentile(true, 0.5));
        assert_eq!(state("ttft_ms.mean<=50", 0), SloState::Value { holds: true, value: 50.0 });
        assert_eq!(state("ttft_ms.mean<=50", 1), SloState::SpoiledByFailure);
        assert_eq!(state("success_rate>=99%", 1), SloState::Value { holds: false, value: 0.9 });
        assert_eq!(state("requests_per_sec>=3", 1), SloState::Value { holds: true, value: 3.0 });
        assert_eq!(state("hit_rate>=50%", 0), SloState::Unknown);
        assert_eq!(state("itl_ms.p90<=5", 0), SloState::JudgedAtEnd);
    }

    #[test]
    fn a_count_of_cached_tokens_that_is_left_out_is_a_miss_once_one_has_come() {
        let mut running = RunningSlo::new("hit_rate>=50%".parse().unwrap());
        let states = [None, Some(900)].map(|cached_tokens| {
            running.add(&Record {
                cached_tokens,
                input_num_tokens: Some(1000),
                token_source: Some(TokenSource::Server),
                ..Record::default()
            });
            running.state(1.0)
        });
        assert_eq!(states, [SloState::Unknown, SloState::Value { holds: false, value: 0.45 }]);
    }
}
