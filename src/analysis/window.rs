//! The statistics of a run without a share of its earliest requests.

use std::collections::HashMap;

use serde::{Serialize, Serializer};

use super::Stats;
use super::totals::{self, Reported, Tokens};
use crate::records::{Record, Run};

pub const ITL: &str = "itl_ms";

type Field = fn(&Record) -> Option<f64>;

/// ITL takes its place after the first two.
const METRICS: [(&str, Field); 17] = [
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
    #[serde(serialize_with = "as_map")]
    pub metrics: Vec<(&'static str, Stats)>,
}

impl Window {
    pub fn metric(&self, name: &str) -> Option<&Stats> {
        self.metrics.iter().find(|(known, _)| *known == name).map(|(_, stats)| stats)
    }
}

/// `successes` are sorted by start.
pub fn windows(run: &Run, successes: &[&Record], reported: Reported) -> Vec<Window> {
    let settings = &run.info.settings;
    let itl = Stats::of_buckets(&run.histograms.itl_ns);
    let between_turns = settings.verbose.then(|| seconds_since_last_turn(successes));
    let window = |&warmup_percent: &f64| {
        // Multiplying first keeps 29% of 100 from coming out as 28.999.
        let dropped =
            ((warmup_percent * successes.len() as f64 / 100.0) as usize).min(successes.len());
        let records = &successes[dropped..];
        let stats =
            |field: Field| Stats::of(records.iter().filter_map(|record| field(record)).collect());
        let mut metrics: Vec<_> =
            METRICS.iter().map(|&(name, field)| (name, stats(field))).collect();
        metrics.insert(2, (ITL, itl.clone()));
        if let Some(gaps) = &between_turns {
            metrics.push((
                "time_between_user_turns_sec",
                Stats::of(gaps[dropped..].iter().flatten().copied().collect()),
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
