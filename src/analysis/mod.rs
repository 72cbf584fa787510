//! From a run's records to its summary. Nothing here needs the dataset, the model or the server.

pub mod cache;
mod checks;
pub mod compare;
mod failures;
mod figure;
mod load;
mod profile;
mod saturation;
mod shards;
mod shortfall;
mod stats;
pub mod sweep;
mod totals;
mod warnings;
mod window;

use serde::Serialize;

pub use cache::Cache;
pub use checks::{Goodput, Slo, SloVerdict, TokenWeights};
pub use failures::FailureGroup;
pub use figure::{Figure, Statistic};
pub use load::{Load, Step};
pub use profile::Profile;
pub use shards::ShardSummary;
pub use stats::{Stats, in_ms, weighted_statistic};
pub use totals::Tokens;
pub use window::{ITL, Window};

use crate::base::shard::Shard;
use crate::base::warning::Warning;
use crate::records::{
    Ending, FORMAT_VERSION, InputInfo, Record, Run, Settings, Status, Verification,
};
use crate::server::{GpuMemory, ServerInfo};

#[derive(Serialize)]
pub struct Summary {
    pub format_version: u32,
    pub status: Status,
    pub ending: Ending,
    /// Every attempt of the measured phase.
    pub requests: Requests,
    pub success_rate: Option<f64>,
    /// Of the successful measured requests, as are the tokens.
    pub runtime_sec: Option<f64>,
    pub tokens: Tokens<u64>,
    pub tokens_per_sec: Tokens<f64>,
    pub windows: Vec<Window>,
    /// Judged on the most trimmed window.
    pub slos: Vec<SloVerdict>,
    pub load: Load,
    pub cache: Cache,
    pub failures: Vec<FailureGroup>,
    pub warmup: Option<Warmup>,
    pub verification: Option<Verification>,
    pub gpu: Option<GpuMemory>,
    pub client: Client,
    /// Of one shard's own summary.
    pub shard: Option<Shard>,
    /// Of a merged run.
    pub shards: Vec<ShardSummary>,
    pub warnings: Vec<Warning>,
    pub tool_version: String,
    pub started_at: String,
    pub server: ServerInfo,
    pub input: InputInfo,
    pub settings: Settings,
}

#[derive(Serialize)]
pub struct Requests {
    pub sent: u64,
    pub ok: u64,
    pub failed: u64,
}

#[derive(Serialize)]
pub struct Warmup {
    pub requests: Requests,
    pub runtime_sec: Option<f64>,
}

/// How well convbench itself kept up.
#[derive(Serialize)]
pub struct Client {
    pub clock: Option<Clock>,
    /// One for each worker.
    pub loop_lag_ms: Vec<Stats>,
}

/// Where arrival times came from.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    Kernel,
    Read,
}

impl Summary {
    pub fn passed_checks(&self) -> bool {
        self.slos.iter().all(|slo| slo.passed)
            && self.verification.as_ref().is_none_or(Verification::passed)
    }
}

impl Requests {
    fn of(records: &[&Record]) -> Self {
        let (sent, ok) =
            (records.len() as u64, records.iter().filter(|record| record.is_ok()).count() as u64);
        Self { sent, ok, failed: sent - ok }
    }
}

/// The successful measured requests, by start.
pub fn successes(records: &[Record]) -> Vec<&Record> {
    let mut successes: Vec<&Record> =
        records.iter().filter(|record| record.is_measured() && record.is_ok()).collect();
    successes
        .sort_by(|a, b| a.start_time_ms.unwrap_or(0.0).total_cmp(&b.start_time_ms.unwrap_or(0.0)));
    successes
}

/// Also fills in the records' audit fields.
pub fn summarize(run: &mut Run) -> Summary {
    let ((cache, findings), mut summary) = rayon::join(|| cache::audit(run), || without_audit(run));
    summary.cache = cache;
    summary.warnings.append(&mut summary.cache.warnings);
    let measured = Vec::from_iter(run.records.iter().filter(|record| record.is_measured()));
    let evidence = warnings::Evidence {
        run,
        summary: &summary,
        successes: &successes(&run.records),
        measured: &measured,
    };
    summary.warnings.extend(warnings::find(&evidence));
    findings.into_iter().for_each(|finding| finding.enter(&mut run.records));
    summary
}

fn without_audit(run: &Run) -> Summary {
    let info = run.info.clone();
    let (measured, warmup): (Vec<&Record>, Vec<&Record>) =
        run.records.iter().partition(|record| record.is_measured());
    let successes = successes(&run.records);
    let ending = info.ending.unwrap_or_else(Ending::unfinished);
    let shard = info.shard.map(|info| info.shard);
    let requests = Requests::of(&measured);
    let reported = totals::Reported::of(&run.records);
    let tokens = Tokens::of(&successes, reported);
    let runtime_sec = totals::runtime_sec(&successes);

    let windows = window::windows(run, &successes, reported);
    // Targets are for the whole run, and so wait for the shards to be merged.
    let is_judged = shard.is_none_or(|shard| shard.count == 1);
    let slos = windows.last().filter(|_| is_judged).map_or(Vec::new(), |window| {
        let members = window::Members::of(run, &successes, window.warmup_percent);
        info.settings
            .slo
            .iter()
            .map(|slo| Slo::judge(slo, window, &members, &run.histograms.itl_ns))
            .collect()
    });

    Summary {
        format_version: FORMAT_VERSION,
        status: ending.reason.status(),
        ending,
        success_rate: (requests.sent > 0).then(|| requests.ok as f64 / requests.sent as f64),
        requests,
        runtime_sec,
        tokens_per_sec: tokens.per_second(runtime_sec),
        windows,
        slos,
        load: Load::of(run, &measured),
        cache: Cache::default(),
        tokens,
        failures: failures::group(&measured),
        warmup: (!warmup.is_empty()).then(|| Warmup {
            requests: Requests::of(&warmup),
            runtime_sec: totals::runtime_sec(&warmup),
        }),
        verification: info.verification,
        gpu: info.gpu,
        client: Client {
            clock: saturation::clock(&successes),
            loop_lag_ms: run
                .histograms
                .loop_lag_ns
                .iter()
                .map(|lags| Stats::of_buckets(lags, &[]))
                .collect(),
        },
        shard,
        shards: shards::summaries(run, &measured),
        warnings: info.warnings,
        tool_version: info.tool_version,
        started_at: info.started_at,
        server: info.server,
        input: info.input,
        settings: info.settings,
    }
}

#[cfg(test)]
mod tests;
