//! When the server was away, stalled or restarted.

mod restarts;
mod stalls;

use serde::Serialize;

pub use restarts::restart_times_ms;

use crate::records::{Interval, Run};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InterruptionKind {
    /// The server could not be reached, and nothing shows that it lost its cache.
    Away,
    /// The server came back as a new process, or with an empty cache.
    Restarted,
    /// The server held requests, and gave no output for far longer than they explain.
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interruption {
    pub kind: InterruptionKind,
    /// The start is counted from the start of the run.
    pub start_sec: f64,
    pub duration_sec: f64,
}

impl Interruption {
    fn new(kind: InterruptionKind, interval: Interval) -> Self {
        Self {
            kind,
            start_sec: interval.start_ms / 1e3,
            duration_sec: interval.duration_ms() / 1e3,
        }
    }
}

/// The run's interruptions, in order of time.
pub fn find(run: &Run) -> Vec<Interruption> {
    let mut found = Vec::new();
    let restarts = restarts::find(run);
    for &restart in &restarts {
        found.push(Interruption::new(InterruptionKind::Restarted, restart));
    }
    for outage in &run.info.interruptions.outages {
        if !restarts.contains(outage) {
            found.push(Interruption::new(InterruptionKind::Away, *outage));
        }
    }
    for stall in stalls::find(run) {
        found.push(Interruption::new(InterruptionKind::Stalled, stall));
    }
    found.sort_by(|a, b| a.start_sec.total_cmp(&b.start_sec));
    found
}
