//! A run's main figures, typed.

use serde_json::{Value, json};

use crate::analysis::{ITL, Summary};
use crate::base::warning::Warning;
use crate::records::Status;

/// A run's main figures. A figure that is unknown is `None`, and never zero or an estimate.
///
/// Times and rates are of the successful measured requests. With several `warmup_percentages`, they
/// are of the window that leaves out the fewest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunSummary {
    /// Whether the load ran to its planned end.
    pub status: Status,
    /// Why the load ended, in words.
    pub ending: String,
    /// Every attempt of the measured phase.
    pub requests: RequestCounts,
    /// The time from the first request's start to the last one's end.
    pub runtime_sec: Option<f64>,
    /// The rate of successful requests.
    pub requests_per_sec: Option<f64>,
    /// The tokens of all successful measured requests.
    pub tokens: TokenFigures<u64>,
    /// The rates of tokens.
    pub tokens_per_sec: TokenFigures<f64>,
    /// The time to the first token.
    pub ttft_ms: Option<TimeDistribution>,
    /// A request's mean time for each output token after the first.
    pub tpot_ms: Option<TimeDistribution>,
    /// The gaps between chunks.
    pub itl_ms: Option<TimeDistribution>,
    /// The time to the end of the reply.
    pub latency_ms: Option<TimeDistribution>,
    /// What the cache audit found.
    pub cache: CacheFigures,
    /// The outcome of each target, in the spec's order.
    pub slos: Vec<SloOutcome>,
    /// Whether every target was met, and every verified answer was right.
    pub passed_checks: bool,
    /// The reasons to doubt these figures.
    pub warnings: Vec<Warning>,
    pub(super) json: Value,
}

/// How many attempts there were, by outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestCounts {
    /// All attempts, retries included.
    pub sent: u64,
    /// The attempts that succeeded.
    pub ok: u64,
    /// The attempts that failed.
    pub failed: u64,
}

/// A count or a rate of each kind of token.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TokenFigures<T> {
    /// The prompts' tokens, cached or not.
    pub input: Option<T>,
    /// The prompts' tokens that the server reported as cached.
    pub cached: Option<T>,
    /// The answers' tokens.
    pub output: Option<T>,
}

/// Statistics of one time over all requests, in milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TimeDistribution {
    /// The number of samples.
    pub count: u64,
    /// The mean.
    pub mean: f64,
    /// The shortest.
    pub min: f64,
    /// The median.
    pub p50: f64,
    /// The 90th percentile.
    pub p90: f64,
    /// The 99th percentile, which takes 100 samples.
    pub p99: Option<f64>,
    /// The longest.
    pub max: f64,
}

/// What the cache audit found.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CacheFigures {
    /// The share of input tokens that the server reported as cached.
    pub hit_rate: Option<f64>,
    /// The share that a cache without limit would have hit. It is modelled.
    pub ideal_hit_rate: Option<f64>,
    /// The size that the cache behaved like. It is modelled, and takes both hits and evictions.
    pub capacity_tokens: Option<u64>,
    /// The size that the server states for its GPU's cache.
    pub stated_capacity_tokens: Option<u64>,
    /// The share of requests whose cached tokens the model of the cache gives, to within a block.
    pub explained_share: Option<f64>,
}

/// Whether one target was met.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SloOutcome {
    /// The target, as it was spelled.
    pub slo: String,
    /// A target whose figure is unknown has not passed.
    pub passed: bool,
    /// The figure that was judged.
    pub value: Option<f64>,
}

impl RunSummary {
    pub(super) fn new(summary: &Summary) -> Self {
        let window = summary.windows.first();
        let distribution = |metric: &str| {
            let stats = window?.metric(metric)?;
            Some(TimeDistribution {
                count: stats.count,
                mean: stats.get("mean")?,
                min: stats.get("min")?,
                p50: stats.get("p50")?,
                p90: stats.get("p90")?,
                p99: stats.get("p99"),
                max: stats.get("max")?,
            })
        };
        let slos = summary.slos.iter().map(|verdict| SloOutcome {
            slo: verdict.slo.clone(),
            passed: verdict.passed,
            value: verdict.value,
        });
        let Summary { requests, tokens, cache, .. } = summary;
        Self {
            status: summary.status,
            ending: summary.ending.message.clone(),
            requests: RequestCounts {
                sent: requests.sent,
                ok: requests.ok,
                failed: requests.failed,
            },
            runtime_sec: window.and_then(|window| window.runtime_sec),
            requests_per_sec: window.and_then(|window| window.requests_per_sec),
            tokens: TokenFigures {
                input: tokens.input,
                cached: tokens.cached,
                output: tokens.output,
            },
            tokens_per_sec: TokenFigures {
                input: window.and_then(|window| window.input_tokens_per_sec),
                cached: window.and_then(|window| window.cached_tokens_per_sec),
                output: window.and_then(|window| window.output_tokens_per_sec),
            },
            ttft_ms: distribution("ttft_ms"),
            tpot_ms: distribution("tpot_ms"),
            itl_ms: distribution(ITL),
            latency_ms: distribution("latency_ms"),
            cache: CacheFigures {
                hit_rate: cache.hit_rate,
                ideal_hit_rate: cache.ideal_hit_rate,
                capacity_tokens: cache.capacity.capacity_tokens,
                stated_capacity_tokens: cache.stated_capacity_tokens,
                explained_share: cache.explained_share,
            },
            slos: slos.collect(),
            passed_checks: summary.passed_checks(),
            warnings: summary.warnings.clone(),
            json: json!(summary),
        }
    }

    /// All that `summary.json` holds, for the figures that have no field here.
    pub fn json(&self) -> &Value {
        &self.json
    }
}
