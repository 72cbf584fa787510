//! A window is a run, or its steady part, without a share of its earliest requests. This file gives its statistics.

use std::collections::HashMap;

use polars::prelude::Float64Chunked;
use rayon::prelude::*;
use serde::{Serialize, Serializer};

use super::column::Sorted;
use super::goodput::Goodput;
use super::metrics::{ITL, REQUEST_METRICS, TPOT};
use super::stats::{Stats, as_map};
use super::steady::Span;
use super::token_weights::TokenWeights;
use super::totals::{self, ReportedCounts, Tokens};
use super::value::ValueFigures;
use crate::records::{Facts, Fields, RecordTable, Row, Run};

/// A window lists ITL after TTFT and TPOT.
const ITL_POSITION: usize = 2;

/// Each metric's name and statistics.
type Metrics = Vec<(&'static str, Stats)>;

#[derive(Serialize)]
pub struct Window {
    /// The percentage of the successful requests that the window drops.
    #[serde(serialize_with = "whole_if_possible")]
    pub warmup_percent: f64,
    /// The number of successful requests that the window keeps.
    pub num_requests: u64,
    pub runtime_sec: Option<f64>,
    pub requests_per_sec: Option<f64>,
    pub input_tokens_per_sec: Option<f64>,
    pub output_tokens_per_sec: Option<f64>,
    pub hit_rate: Option<f64>,
    pub uncached_tokens_per_sec: Option<f64>,
    pub cached_tokens_per_sec: Option<f64>,
    pub weighted_tokens_per_sec: Option<f64>,
    pub success_rate: Option<f64>,
    pub error_rate: Option<f64>,
    pub goodput_per_sec: Option<f64>,
    pub goodput_share: Option<f64>,
    #[serde(flatten)]
    pub value: ValueFigures,
    #[serde(serialize_with = "as_map")]
    pub metrics: Metrics,
}

impl Window {
    pub fn metric(&self, name: &str) -> Option<&Stats> {
        let (_, stats) = self.metrics.iter().find(|(known, _)| *known == name)?;
        Some(stats)
    }
}

/// The measured requests of a window.
pub struct WindowRequests<'a> {
    pub successes: &'a [Row<'a>],
    /// The number of the run's successes that came before those.
    pub num_before: usize,
    /// A window of a part of the run has a length of its own, in place of its requests' span.
    pub length_sec: Option<f64>,
    /// In a window of a part, this is how long the server takes for as many requests as it has.
    pub serving_sec: Option<f64>,
    /// The failures from the window's first success on, or from its start if it drops nothing.
    pub failures: Vec<Row<'a>>,
    /// The number of arrivals that never got to send. They have no record, and miss every target.
    pub unserved: usize,
}

impl<'a> WindowRequests<'a> {
    /// `successes` are the whole run's, sorted by start.
    pub fn of(
        run: &'a Run,
        successes: &'a [Row<'a>],
        part: Option<Span>,
        warmup_percent: f64,
    ) -> Self {
        let range = part.map_or(0..successes.len(), |part| part.range_in(successes));
        let dropped = num_dropped(range.len(), warmup_percent);
        let num_before = range.start + dropped;
        let kept = &successes[num_before..range.end];
        let from_ms = match kept.first() {
            Some(first) if dropped > 0 => first.began_ms(),
            _ => 0.0,
        };
        let failures = run
            .records
            .iter()
            .filter(|record| record.is_measured() && !record.is_ok())
            .filter(|record| {
                record.began_ms() >= from_ms && part.is_none_or(|part| part.contains(*record))
            })
            .collect();
        let span = part.map(|part| Span { start_sec: part.start_sec.max(from_ms / 1e3), ..part });
        let length_sec = span.map(Span::length_sec);
        let request_rate = span.and_then(|span| span.request_rate(successes));
        let serving_sec = request_rate.map(|per_sec| kept.len() as f64 / per_sec);
        let unserved = run.info.offered.map_or(0, |offered| offered.unserved as usize);
        Self { successes: kept, num_before, length_sec, serving_sec, failures, unserved }
    }

    pub fn num_failed_or_unserved(&self) -> usize {
        self.failures.len() + self.unserved
    }

    /// The number of requests that were sent, or should have been.
    pub fn num_offered(&self) -> usize {
        self.successes.len() + self.num_failed_or_unserved()
    }
}

/// The successful measured requests, sorted by start.
pub fn successes(records: &RecordTable) -> Vec<Row<'_>> {
    let mut successes: Vec<Row> =
        records.iter().filter(|record| record.is_measured() && record.is_ok()).collect();
    let start = |record: &Row| record.start_time_ms().unwrap_or(0.0);
    successes.par_sort_by(|a, b| start(a).total_cmp(&start(b)));
    successes
}

/// The number of a run's earliest successes that a window leaves out.
fn num_dropped(num_successes: usize, warmup_percent: f64) -> usize {
    // Multiplying first keeps 29% of 100 from coming out as 28.999.
    let dropped = (warmup_percent * num_successes as f64 / 100.0) as usize;
    dropped.min(num_successes)
}

/// One window for each of the run's warm-up percentages. `successes` are sorted by start.
pub fn windows(
    run: &Run,
    successes: &[Row],
    part: Option<Span>,
    reported: ReportedCounts,
) -> Vec<Window> {
    let settings = &run.info.settings;
    let percentages = &settings.warmup_percentages;
    let requests: Vec<WindowRequests> = percentages
        .iter()
        .map(|&percent| WindowRequests::of(run, successes, part, percent))
        .collect();
    let builder = WindowBuilder {
        run,
        reported,
        goodput: settings.goodput.as_deref().and_then(|text| text.parse().ok()),
        weights: settings.token_weights.as_deref().and_then(|text| text.parse().ok()),
    };
    let metrics = metrics_by_window(run, successes, &requests);
    let windows = percentages.iter().zip(&requests).zip(metrics);
    windows
        .map(|((&percent, requests), metrics)| builder.window(percent, requests, metrics))
        .collect()
}

/// The statistics of each metric in each window. The windows end together, so each is a tail of the
/// longest one's column.
fn metrics_by_window(run: &Run, successes: &[Row], windows: &[WindowRequests]) -> Vec<Metrics> {
    let settings = &run.info.settings;
    let Some(longest) = windows.iter().max_by_key(|window| window.successes.len()) else {
        return Vec::new();
    };
    let in_each_window = |column: Float64Chunked| -> Vec<Stats> {
        let stats_in = |window: &WindowRequests| {
            let kept = column.tail(Some(window.successes.len()));
            Stats::with_percentiles(&Sorted::of(&kept), &settings.percentiles)
        };
        windows.iter().map(stats_in).collect()
    };
    let mut by_metric: Vec<(&str, Vec<Stats>)> = REQUEST_METRICS
        .par_iter()
        .map(|metric| (metric.name, in_each_window(metric.column(longest.successes))))
        .collect();
    // ITL's histogram can't be trimmed, so every window shows the whole run's.
    let itl = Stats::of_buckets(&run.histograms.itl_ns, &settings.percentiles);
    by_metric.insert(ITL_POSITION, (ITL, vec![itl; windows.len()]));
    if settings.verbose {
        let gaps = turn_gaps_sec(&successes[..longest.num_before + longest.successes.len()]);
        by_metric.push(("time_between_user_turns_sec", in_each_window(gaps)));
    }

    let of_window = |index: usize| -> Metrics {
        by_metric.iter().map(|(name, stats)| (*name, stats[index].clone())).collect()
    };
    (0..windows.len()).map(of_window).collect()
}

/// What all of a run's windows are made from.
struct WindowBuilder<'a> {
    run: &'a Run,
    reported: ReportedCounts,
    goodput: Option<Goodput>,
    weights: Option<TokenWeights>,
}

impl WindowBuilder<'_> {
    fn window(&self, warmup_percent: f64, requests: &WindowRequests, metrics: Metrics) -> Window {
        let successes = requests.successes;
        let num_sent = (successes.len() + requests.failures.len()) as u64;
        let tokens = Tokens::of(successes, self.reported);
        let runtime_sec = requests.length_sec.or_else(|| totals::runtime_sec(successes));
        let serving_sec = requests.serving_sec.or(runtime_sec);
        let rates = tokens.per_second(serving_sec);

        let mut goodput_per_sec = None;
        let mut goodput_share = None;
        if let Some(goodput) = &self.goodput
            && num_sent > 0
        {
            let sending_sec = || totals::runtime_sec(&[successes, &requests.failures].concat());
            let good = successes.iter().filter(|&&record| goodput.is_met_by(record)).count() as u64;
            goodput_per_sec = totals::rate(good, requests.serving_sec.or_else(sending_sec));
            goodput_share = totals::share(good, requests.num_offered() as u64);
        }

        let (_, tpot_ms) =
            metrics.iter().find(|(name, _)| *name == TPOT.name).expect("it is a metric");
        Window {
            value: ValueFigures::of(successes, &rates, tpot_ms, &self.run.info.settings),
            warmup_percent,
            num_requests: successes.len() as u64,
            runtime_sec,
            requests_per_sec: totals::rate(successes.len() as u64, serving_sec),
            input_tokens_per_sec: rates.input,
            output_tokens_per_sec: rates.output,
            hit_rate: tokens.hit_rate(),
            uncached_tokens_per_sec: rates.uncached,
            cached_tokens_per_sec: rates.cached,
            weighted_tokens_per_sec: self.weights.and_then(|weights| weights.apply(&rates)),
            success_rate: totals::share(successes.len() as u64, num_sent),
            error_rate: totals::share(requests.failures.len() as u64, num_sent),
            goodput_per_sec,
            goodput_share,
            metrics,
        }
    }
}

/// For each request, the time since the previous one of its conversation started.
fn turn_gaps_sec<'a>(successes: &[Row<'a>]) -> Float64Chunked {
    let mut latest_starts = HashMap::new();
    let gap_before = |record: &Row<'a>| {
        let start = record.start_time_ms()?;
        let previous_start = latest_starts.insert(record.conversation_id(), start)?;
        Some((start - previous_start) / 1e3)
    };
    successes.iter().map(gap_before).collect()
}

/// Serializes 10.0 as `10`.
fn whole_if_possible<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.fract() == 0.0 {
        serializer.serialize_u64(*number as u64)
    } else {
        serializer.serialize_f64(*number)
    }
}
