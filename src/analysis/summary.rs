//! The summary of a run, as `summary.json` holds it.

use serde::Serialize;

use super::cache::Cache;
use super::failures::FailureGroup;
use super::interruptions::Interruption;
use super::load::LoadSummary;
use super::preset::PresetVerdict;
use super::shards::ShardSummary;
use super::slo::SloVerdict;
use super::stats::Stats;
use super::steady::Steady;
use super::totals::{Requests, Tokens};
use super::window::Window;
use crate::base::shard::Shard;
use crate::base::warning::Warning;
use crate::records::{Ending, InputInfo, Settings, Status, Verification};
use crate::server::{GpuMemory, ServerInfo};

#[derive(Serialize)]
pub struct Summary {
    pub format_version: u32,
    pub status: Status,
    pub ending: Ending,
    /// The counts of every attempt in the measured phase.
    pub requests: Requests,
    pub success_rate: Option<f64>,
    /// The time that the successful measured requests span.
    pub runtime_sec: Option<f64>,
    /// The tokens of the successful measured requests.
    pub tokens: Tokens<u64>,
    pub tokens_per_sec: Tokens<f64>,
    /// For a run of users, the part that the windows and the hit rates are of.
    pub steady: Option<Steady>,
    /// One window for each of `--warmup-percentages`, with the most trimmed last.
    pub windows: Vec<Window>,
    /// The verdict on each SLO, judged on the most trimmed window.
    pub slos: Vec<SloVerdict>,
    /// Whether the run kept the rules of its `--preset`.
    pub preset: Option<PresetVerdict>,
    pub load: LoadSummary,
    pub cache: Cache,
    pub failures: Vec<FailureGroup>,
    /// The times for which the server was away or stalled.
    pub interruptions: Vec<Interruption>,
    pub warmup: Option<Warmup>,
    pub verification: Option<Verification>,
    pub gpu: Option<GpuMemory>,
    pub client: ClientTiming,
    /// The shard that this summary covers, if it covers only one.
    pub shard: Option<Shard>,
    /// The shards that a merged run was made from.
    pub shards: Vec<ShardSummary>,
    pub warnings: Vec<Warning>,
    pub tool_version: String,
    pub started_at: String,
    pub server: ServerInfo,
    pub input: InputInfo,
    pub settings: Settings,
}

#[derive(Serialize)]
pub struct Warmup {
    pub requests: Requests,
    pub runtime_sec: Option<f64>,
}

/// How well convbench itself kept up.
#[derive(Serialize)]
pub struct ClientTiming {
    pub clock: Option<Clock>,
    /// How late each worker's event loop ran.
    pub loop_lag_ms: Vec<Stats>,
}

/// Where the arrival times of tokens came from.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    /// The kernel stamped the bytes as they arrived.
    Kernel,
    /// convbench took the time when it read the bytes.
    Read,
}

impl Summary {
    /// Whether some SLO is within its noise, and none has failed by more.
    pub fn is_close_call(&self) -> bool {
        self.slos.iter().any(SloVerdict::is_within_noise)
            && self.slos.iter().all(|verdict| verdict.passed || verdict.is_within_noise())
    }

    /// Whether the run met every SLO and, if it was asked for, passed verification.
    pub fn passed_checks(&self) -> bool {
        self.slos.iter().all(|slo| slo.passed)
            && self.verification.as_ref().is_none_or(Verification::passed)
    }
}
