//! The times during a load for which the server gave no output.

use serde::{Deserialize, Serialize};

/// Interruptions that are closer together than this are one, as when a server comes back in steps.
const SAME_INTERRUPTION_MS: f64 = 1000.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub start_ms: f64,
    pub end_ms: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interruptions {
    /// The server could not be reached, or a gateway answered in its place.
    pub outages: Vec<Interval>,
    /// Requests were in flight, and none had output. That may be no more than a long prefill.
    pub silences: Vec<Interval>,
}

impl Interval {
    pub fn duration_ms(&self) -> f64 {
        self.end_ms - self.start_ms
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.start_ms <= other.end_ms && other.start_ms <= self.end_ms
    }
}

impl Interruptions {
    pub fn add_outage(&mut self, outage: Interval) {
        join(&mut self.outages, outage, SAME_INTERRUPTION_MS);
    }

    pub fn add_silence(&mut self, silence: Interval) {
        join(&mut self.silences, silence, 0.0);
    }

    /// Adds what another shard saw.
    pub fn extend(&mut self, other: Self) {
        for outage in other.outages {
            self.add_outage(outage);
        }
        for silence in other.silences {
            self.add_silence(silence);
        }
    }
}

/// Adds an interval to a sorted list, and makes one of it and all that are within `gap_ms` of it.
fn join(sorted: &mut Vec<Interval>, mut new: Interval, gap_ms: f64) {
    let first = sorted.partition_point(|known| known.end_ms + gap_ms < new.start_ms);
    let end = sorted.partition_point(|known| known.start_ms - gap_ms <= new.end_ms).max(first);
    for known in sorted.drain(first..end) {
        new.start_ms = new.start_ms.min(known.start_ms);
        new.end_ms = new.end_ms.max(known.end_ms);
    }
    sorted.insert(first, new);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_several_workers_saw_of_one_outage_is_joined() {
        let interval = |[start_ms, end_ms]: [f64; 2]| Interval { start_ms, end_ms };
        let mut seen = Interruptions::default();
        for times in [[9e3, 10e3], [1e3, 2e3], [5e3, 6e3], [2.5e3, 4.5e3], [1e3, 1.5e3]] {
            seen.add_outage(interval(times));
        }
        assert_eq!(seen.outages, [[1e3, 6e3], [9e3, 10e3]].map(interval));
    }
}
