//! Whether convbench's own slowness may have touched the figures.
//!
//! With kernel stamps, being late for a read does no harm until a second token has arrived: the
//! read then carries the later token's stamp. So each test looks for lateness that mattered.

use super::warnings::Evidence;
use super::{Clock, ITL};
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Buckets, Record};

/// Above what an idle loop shows, given timers that step in milliseconds.
const LATE_MS: f64 = 2.0;
const FEWEST_LATE_READS: usize = 3;
const LATE_READ_SHARE: f64 = 0.01;
/// A worker's time behind must pass both of these, so that one hiccup in a short run is let go.
const BEHIND_MS: f64 = 100.0;
const BEHIND_SHARE: f64 = 0.02;
const SHORTEST_STALL_MS: f64 = 10.0;
const SEND_LAG_SHARE: f64 = 0.05;

pub fn clock(successes: &[&Record]) -> Option<Clock> {
    let stamped = successes.iter().filter(|record| record.read_lag_ms.is_some()).count();
    (!successes.is_empty()).then_some(if stamped * 2 > successes.len() {
        Clock::Kernel
    } else {
        Clock::Read
    })
}

pub fn client_saturated(evidence: &Evidence) -> Option<Warning> {
    let signs = [late_reads(evidence), stalled_loop(evidence), late_sends(evidence)];
    let signs: Vec<String> = signs.into_iter().flatten().collect();
    let message = format!(
        "convbench fell behind, so the figures may include its own delay: {}. Give it more \
         --workers and idle cores, run it apart from the server, or lower the load.",
        signs.join("; ")
    );
    (!signs.is_empty()).then(|| Warning::new(WarningCode::ClientSaturated, message))
}

fn late_reads(Evidence { successes, .. }: &Evidence) -> Option<String> {
    let is_late = |record: &Record| {
        record.first_read_num_chunks > Some(1) && record.read_lag_ms > Some(LATE_MS)
    };
    let late = successes.iter().filter(|record| is_late(record)).count();
    (late >= FEWEST_LATE_READS && late as f64 > LATE_READ_SHARE * successes.len() as f64).then(
        || {
            format!(
                "in {} the first token was read only after the next had arrived",
                counted(late, "request")
            )
        },
    )
}

fn stalled_loop(Evidence { run, summary, .. }: &Evidence) -> Option<String> {
    let token_gap_ms = summary.windows.first()?.metric(ITL)?.get("mean").unwrap_or(0.0);
    // Chunks that shared a read show as a gap of zero. Without any, every stamp was its own.
    let lost_stamps = run.histograms.itl_ns.first().is_some_and(|&(gap_ns, _)| gap_ns == 0);
    let harmless_ms = match summary.client.clock? {
        Clock::Kernel if !lost_stamps => return None,
        Clock::Kernel => token_gap_ms.max(SHORTEST_STALL_MS),
        Clock::Read => LATE_MS,
    };
    let behind_ms = |lags: &Buckets| {
        let stalls = lags
            .iter()
            .map(|&(ns, count)| (ns as f64 / 1e6, count as f64))
            .filter(|(ms, _)| *ms > harmless_ms);
        stalls.map(|(ms, count)| ms * count).sum::<f64>()
    };
    let worst_ms = run.histograms.loop_lag_ns.iter().map(behind_ms).reduce(f64::max)?;
    (worst_ms > BEHIND_MS.max(BEHIND_SHARE * summary.runtime_sec? * 1e3)).then(|| {
        format!(
            "a worker spent {worst_ms:.0} ms in stalls of over {harmless_ms:.0} ms, which blurs \
             ITL"
        )
    })
}

/// A client that is slow to send offers less load than was asked for.
fn late_sends(Evidence { successes, .. }: &Evidence) -> Option<String> {
    let own_lag = |record: &&Record| {
        Some(record.send_lag_ms? - record.connect_ms? - record.queued_ms.unwrap_or(0.0))
    };
    let lag_ms: f64 = successes.iter().filter_map(own_lag).sum();
    let latency_ms: f64 = successes.iter().filter_map(|record| record.latency_ms).sum();
    let mean_ms = lag_ms / successes.len() as f64;
    (mean_ms > LATE_MS && lag_ms > BEHIND_MS.max(SEND_LAG_SHARE * latency_ms))
        .then(|| format!("requests left {mean_ms:.1} ms late on average"))
}
