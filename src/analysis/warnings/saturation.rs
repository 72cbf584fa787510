//! Whether convbench's own slowness may have touched the figures.
//!
//! With kernel stamps, being late for a read does no harm until a second token has arrived: the
//! read then carries the later token's stamp. So each test looks for lateness that mattered.

use super::summarized_run::SummarizedRun;
use crate::analysis::metrics::ITL;
use crate::analysis::statistic::in_ms;
use crate::analysis::summary::Clock;
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Buckets, Facts, Fields, LATE_MS, Reason, Row};

const FEWEST_LATE_READS: usize = 3;
const LATE_READ_SHARE: f64 = 0.01;
/// The time spent behind must exceed this as well as a share of the run, so that one hiccup in a
/// short run is let go.
const BEHIND_MS: f64 = 100.0;
/// The share of the runtime that a worker may spend in stalls.
const STALLED_SHARE: f64 = 0.02;
const SHORTEST_STALL_MS: f64 = 10.0;
/// The share of the requests' latency that their send lag may amount to.
const SEND_LAG_SHARE: f64 = 0.05;

pub fn client_saturated(summarized: &SummarizedRun) -> Option<Warning> {
    let successes = &summarized.successes;
    let symptoms = [
        lacked_connections(summarized),
        late_reads(successes),
        stalled_loop(summarized),
        late_sends(successes),
    ];
    let symptoms: Vec<String> = symptoms.into_iter().flatten().collect();
    if symptoms.is_empty() {
        return None;
    }
    let message = format!(
        "convbench fell behind, so the figures may include its own delay: {}. Give it more \
         --workers and idle cores, run it apart from the server, or lower the load.",
        symptoms.join("; ")
    );
    Some(Warning::new(WarningCode::ClientSaturated, message))
}

fn lacked_connections(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<String> {
    if summary.ending.reason != Reason::ClientLimit {
        return None;
    }
    Some("it could open no more connections, which is no failure of the server's".into())
}

fn late_reads(successes: &[Row]) -> Option<String> {
    let late = successes.iter().filter(|record| record.was_read_late()).count();
    if late < FEWEST_LATE_READS || late as f64 <= LATE_READ_SHARE * successes.len() as f64 {
        return None;
    }
    Some(format!(
        "in {} the first token was read only after the next had arrived",
        counted(late, "request")
    ))
}

fn stalled_loop(SummarizedRun { run, summary, .. }: &SummarizedRun) -> Option<String> {
    let token_gap_ms = summary.windows.first()?.metric(ITL)?.get("mean").unwrap_or(0.0);
    // Chunks that shared a read show as a gap of zero. Without such a gap, each chunk had a stamp
    // of its own.
    let has_lost_stamps = run.histograms.itl_ns.first().is_some_and(|&(gap_ns, _)| gap_ns == 0);
    let harmless_ms = match summary.client.clock? {
        Clock::Kernel if !has_lost_stamps => return None,
        Clock::Kernel => token_gap_ms.max(SHORTEST_STALL_MS),
        Clock::Read => LATE_MS,
    };
    let lags_by_worker = &run.histograms.loop_lag_ns;
    let worst_ms =
        lags_by_worker.iter().map(|lags| stalled_ms(lags, harmless_ms)).reduce(f64::max)?;
    if worst_ms <= BEHIND_MS.max(STALLED_SHARE * summary.runtime_sec? * 1e3) {
        return None;
    }
    Some(format!(
        "a worker spent {worst_ms:.0} ms in stalls of over {harmless_ms:.0} ms, which blurs ITL"
    ))
}

/// The time that a worker spent in stalls longer than `harmless_ms`.
fn stalled_ms(loop_lag_ns: &Buckets, harmless_ms: f64) -> f64 {
    in_ms(loop_lag_ns).filter(|&(ms, _)| ms > harmless_ms).map(|(ms, count)| ms * count).sum()
}

/// A client that is slow to send offers less load than was asked for.
fn late_sends(successes: &[Row]) -> Option<String> {
    if successes.is_empty() {
        return None;
    }
    let lag_ms: f64 = successes.iter().filter_map(|&record| own_send_lag_ms(record)).sum();
    let latency_ms: f64 = successes.iter().filter_map(|record| record.latency_ms()).sum();
    let mean_ms = lag_ms / successes.len() as f64;
    if mean_ms > LATE_MS && lag_ms > BEHIND_MS.max(SEND_LAG_SHARE * latency_ms) {
        Some(format!("requests left {mean_ms:.1} ms late on average"))
    } else {
        None
    }
}

/// The part of a request's send lag that neither connecting nor waiting under a limit explains.
fn own_send_lag_ms(record: Row) -> Option<f64> {
    Some(record.send_lag_ms()? - record.connect_ms()? - record.queued_ms().unwrap_or(0.0))
}
