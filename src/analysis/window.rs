//! The statistics of a run without a share of its earliest requests.

use std::collections::HashMap;

use rayon::prelude::*;
use serde::{Serialize, Serializer};

use super::Stats;
use super::checks::{Goodput, TokenWeights};
use super::totals::{self, Reported, Tokens};
use crate::records::{Record, Run};

pub const ITL: &str = "itl_ms";

pub type Field = fn(&Record) -> Option<f64>;

/// ITL takes its place after the first two.
pub const METRICS: [(&str, Field); 21] = [
    ("ttft_ms", |record| record.ttft_ms),
    ("tpot_ms", |record| record.tpot_ms),
    ("latency_ms", |record| record.latency_ms),
    ("input_num_turns", |record| Some(record.input_num_turns.into())),
    ("input_num_tokens", |record| record.input_num_tokens.map(f64::from)),
    ("output_num_tokens", |record| record.output_num_tokens.map(f64::from)),
    ("output_num_chunks", |record| record.output_num_chunks.map(f64::from)),
    ("cached_tokens", |record| record.cached_tokens.map(f64::from)),
    ("send_lag_ms", |record| record.send_lag_ms),
    ("ttft_adjusted_ms", |record| record.ttft_adjusted_ms),
    ("first_answer_ms", |record| record.first_answer_ms),
    ("decode_tokens_per_sec", |record| record.decode_tokens_per_sec),
    ("output_num_first_chunk_tokens", |record| record.output_num_first_chunk_tokens.map(f64::from)),
    ("reasoning_tokens", |record| record.reasoning_tokens.map(f64::from)),
    ("approx_cached_percent", |record| record.approx_cached_percent),
    ("connect_ms", |record| record.connect_ms),
    ("read_lag_ms", |record| record.read_lag_ms),
    ("queued_ms", |record| record.queued_ms),
    ("ttft_from_due_ms", |record| Some(record.ttft_ms? + record.send_lag_ms?)),
    ("latency_from_due_ms", |record| Some(record.latency_ms? + record.send_lag_ms?)),
    ("output_tokens_per_sec", |record| {
        totals::rate(record.output_num_tokens?.into(), Some(record.latency_ms? / 1e3))
    }),
];

#[derive(Serialize)]
pub struct Window {
    #[serde(serialize_with = "whole_if_possible")]
    pub warmup_percent: f64,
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
    #[serde(serialize_with = "as_map")]
    pub metrics: Vec<(&'static str, Stats)>,
}

impl Window {
    pub fn metric(&self, name: &str) -> Option<&Stats> {
        self.metrics.iter().find(|(known, _)| *known == name).map(|(_, stats)| stats)
    }
}

/// The measured requests of a window.
pub struct Members<'a> {
    pub successes: &'a [&'a Record],
    /// Those from its first success on, or all if it drops none.
    pub failures: Vec<&'a Record>,
    /// Arrivals that never got to send. They have no record, and miss every target.
    pub unserved: usize,
}

impl<'a> Members<'a> {
    /// `successes` are the run's, sorted by start.
    pub fn of(run: &'a Run, successes: &'a [&'a Record], warmup_percent: f64) -> Self {
        // Multiplying first keeps 29% of 100 from coming out as 28.999.
        let dropped =
            ((warmup_percent * successes.len() as f64 / 100.0) as usize).min(successes.len());
        let from =
            successes.get(dropped).filter(|_| dropped > 0).map_or(0.0, |first| first.began_ms());
        let is_failure =
            |record: &&Record| record.is_measured() && !record.is_ok() && record.began_ms() >= from;
        Self {
            successes: &successes[dropped..],
            failures: run.records.iter().filter(is_failure).collect(),
            unserved: run.info.offered.map_or(0, |offered| offered.unserved as usize),
        }
    }
}

/// `successes` are sorted by start.
pub fn windows(run: &Run, successes: &[&Record], reported: Reported) -> Vec<Window> {
    let settings = &run.info.settings;
    let itl = Stats::of_buckets(&run.histograms.itl_ns, &settings.percentiles);
    let between_turns = settings.verbose.then(|| seconds_since_last_turn(successes));
    let goodput = settings.goodput.as_deref().and_then(|text| text.parse::<Goodput>().ok());
    let weights =
        settings.token_weights.as_deref().and_then(|text| text.parse::<TokenWeights>().ok());
    let window = |&warmup_percent: &f64| {
        let Members { successes: records, failures, unserved } =
            Members::of(run, successes, warmup_percent);
        let (dropped, all) = (successes.len() - records.len(), [records, &failures].concat());
        let share = |count: usize| (!all.is_empty()).then(|| count as f64 / all.len() as f64);
        let good = goodput
            .as_ref()
            .map(|goodput| records.iter().filter(|record| goodput.is_met_by(record)).count());
        let stats = |field: Field| {
            Stats::with_percentiles(
                records.iter().filter_map(|record| field(record)).collect(),
                &settings.percentiles,
            )
        };
        let mut metrics: Vec<_> =
            METRICS.par_iter().map(|&(name, field)| (name, stats(field))).collect();
        metrics.insert(2, (ITL, itl.clone()));
        if let Some(gaps) = &between_turns {
            metrics.push((
                "time_between_user_turns_sec",
                Stats::with_percentiles(
                    gaps[dropped..].iter().flatten().copied().collect(),
                    &settings.percentiles,
                ),
            ));
        }
        let (tokens, runtime_sec) = (Tokens::of(records, reported), totals::runtime_sec(records));
        let rates = tokens.per_second(runtime_sec);
        Window {
            warmup_percent,
            num_requests: records.len() as u64,
            runtime_sec,
            requests_per_sec: totals::rate(records.len() as u64, runtime_sec),
            input_tokens_per_sec: rates.input,
            output_tokens_per_sec: rates.output,
            hit_rate: tokens.hit_rate(),
            uncached_tokens_per_sec: rates.uncached,
            cached_tokens_per_sec: rates.cached,
            weighted_tokens_per_sec: weights.and_then(|weights| weights.apply(&rates)),
            success_rate: share(records.len()),
            error_rate: share(failures.len()),
            goodput_per_sec: good
                .and_then(|good| totals::rate(good as u64, totals::runtime_sec(&all))),
            goodput_share: good
                .filter(|_| !all.is_empty())
                .map(|good| good as f64 / (all.len() + unserved) as f64),
            metrics,
        }
    };
    settings.warmup_percentages.iter().map(window).collect()
}

fn seconds_since_last_turn(successes: &[&Record]) -> Vec<Option<f64>> {
    let mut last_start = HashMap::new();
    let gaps = successes.iter().map(|record| {
        let start = record.start_time_ms?;
        Some((start - last_start.insert(&record.conversation_id, start)?) / 1e3)
    });
    gaps.collect()
}

fn whole_if_possible<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.fract() == 0.0 {
        serializer.serialize_u64(*number as u64)
    } else {
        serializer.serialize_f64(*number)
    }
}

pub(super) fn as_map<S: Serializer>(
    metrics: &[(&str, Stats)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(metrics.iter().map(|(name, stats)| (name, stats)))
}
