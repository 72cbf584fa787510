//! What a deployment is judged by: how fast it is for one user, and what it does with each GPU.

use std::collections::BTreeMap;

use serde::Serialize;

use super::stats::Stats;
use super::totals::{Tokens, rate};
use crate::records::{Fields, Row, Settings};

pub const INTERACTIVITY: &str = "interactivity";

#[derive(Serialize)]
pub struct ValueFigures {
    /// Each percentile of TPOT as tokens a second, so that p90 is a pace which nine in ten exceed.
    pub interactivity: BTreeMap<String, f64>,
    /// All output tokens over all the requests' latencies, which includes their TTFT.
    pub user_tokens_per_sec: Option<f64>,
    /// Input and output together, cached or not.
    pub total_tokens_per_sec: Option<f64>,
    /// The share of those that the server had to compute.
    pub uncached_share: Option<f64>,
    pub tokens_per_sec_per_gpu: Option<f64>,
    pub cost_per_million_tokens: Option<f64>,
    /// The whole cost, as if only output were charged for.
    pub cost_per_million_output_tokens: Option<f64>,
}

/// The pace in tokens a second of an answer with this TPOT.
pub fn interactivity(tpot_ms: f64) -> f64 {
    1e3 / tpot_ms
}

impl ValueFigures {
    pub fn of(
        successes: &[Row],
        rates: &Tokens<f64>,
        tpot_ms: &Stats,
        settings: &Settings,
    ) -> Self {
        let mut paces = BTreeMap::new();
        for (name, value) in &tpot_ms.figures {
            if name.starts_with('p')
                && let Some(tpot_ms) = value.filter(|&ms| ms > 0.0)
            {
                paces.insert(name.clone(), interactivity(tpot_ms));
            }
        }
        let total = rates.input.zip(rates.output).map(|(input, output)| input + output);
        let gpus = settings.gpus.map(|gpus| gpus as f64);
        let cost_at = |tokens_per_sec: Option<f64>| {
            let per_hour = 3600.0 * tokens_per_sec.filter(|&rate| rate > 0.0)?;
            Some(1e6 * gpus? * settings.gpu_hour_cost? / per_hour)
        };
        Self {
            interactivity: paces,
            user_tokens_per_sec: user_tokens_per_sec(successes),
            total_tokens_per_sec: total,
            uncached_share: uncached_share(rates),
            tokens_per_sec_per_gpu: total.zip(gpus).map(|(total, gpus)| total / gpus),
            cost_per_million_tokens: cost_at(total),
            cost_per_million_output_tokens: cost_at(rates.output),
        }
    }
}

fn user_tokens_per_sec(successes: &[Row]) -> Option<f64> {
    let mut tokens = 0;
    let mut seconds = 0.0;
    for record in successes {
        if let Some((output, latency_ms)) = record.output_num_tokens().zip(record.latency_ms()) {
            tokens += u64::from(output);
            seconds += latency_ms / 1e3;
        }
    }
    rate(tokens, Some(seconds))
}

fn uncached_share(rates: &Tokens<f64>) -> Option<f64> {
    let computed = rates.uncached? + rates.output?;
    let all = computed + rates.cached?;
    if all > 0.0 { Some(computed / all) } else { None }
}
