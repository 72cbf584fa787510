//! Telling from all the workers' pulses when the server is away or silent.

use std::time::Duration;

use super::worker::Pulse;
use crate::base::clock::Time;
use crate::plan::Outage;
use crate::records::{Interruptions, Interval};

/// A shorter silence is not noted. Workers report ten times a second, so this is known to a tenth.
const SHORTEST_SILENCE: Duration = Duration::from_secs(2);

/// What is wrong with the server at the moment.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    Away { since: Time },
    Silent { since: Time },
}

pub struct ServerWatch {
    /// The records' times count from here.
    origin: Time,
    /// Each worker has its latest pulse here.
    pulses: Vec<Pulse>,
    pub interruptions: Interruptions,
    /// The error of the latest request that found the server away.
    pub outage_error: String,
}

impl ServerWatch {
    pub fn new(origin: Time, num_workers: usize) -> Self {
        Self {
            origin,
            pulses: vec![Pulse::default(); num_workers],
            interruptions: Interruptions::default(),
            outage_error: String::new(),
        }
    }

    pub fn add(&mut self, worker: usize, mut pulse: Pulse, now: Time) {
        for outage in pulse.ended_outages.iter().chain(&pulse.outage) {
            self.interruptions.add_outage(self.interval(outage.since, outage.until));
        }
        if let Some(error) = pulse.outage_error.take() {
            self.outage_error = error;
        }
        self.pulses[worker] = pulse;
        if let Some(Trouble::Silent { since }) = self.trouble(now) {
            self.interruptions.add_silence(self.interval(since, now));
        }
    }

    pub fn trouble(&self, now: Time) -> Option<Trouble> {
        if let Some(outage) = self.outage() {
            return Some(Trouble::Away { since: outage.since });
        }
        let busy_since = self.pulses.iter().filter_map(|pulse| pulse.busy_since).min()?;
        let since = busy_since.max(self.last_output());
        if now - since >= SHORTEST_SILENCE { Some(Trouble::Silent { since }) } else { None }
    }

    pub fn in_flight(&self) -> usize {
        self.pulses.iter().map(|pulse| pulse.in_flight).sum()
    }

    /// The outage that is going on. A worker that has made no trial since another had output has
    /// only old news.
    pub fn outage(&self) -> Option<Outage> {
        let last_output = self.last_output();
        let outages = self.pulses.iter().filter_map(|pulse| pulse.outage);
        outages.filter(|outage| outage.until > last_output).reduce(|one, other| Outage {
            since: one.since.min(other.since),
            until: one.until.max(other.until),
        })
    }

    fn last_output(&self) -> Time {
        self.pulses.iter().filter_map(|pulse| pulse.last_output).max().unwrap_or_default()
    }

    fn interval(&self, start: Time, end: Time) -> Interval {
        Interval { start_ms: start.ms_since(self.origin), end_ms: end.ms_since(self.origin) }
    }
}
