//! When conversations arrive in an open loop. Nothing that the server does has a say in it.

use std::time::Duration;

use rand::RngExt;
use rand_distr::Gamma;
use serde::{Deserialize, Serialize};

use super::Plan;
use crate::base::seed;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenLoop {
    pub arrivals: Arrivals,
    /// Requests in flight, and conversations open. What is over either waits in line.
    pub most_in_flight: Option<usize>,
    pub most_open: Option<usize>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Arrivals {
    /// Gaps are gamma-distributed with this shape: 1 is Poisson, less is bursty, infinity is even.
    Rate { per_sec: f64, burstiness: f64 },
    /// A trace's own times, this many times as fast. Its first start is the run's, and each later
    /// pass comes `period_sec` after the one before.
    Recorded { speed: f64, first: Duration, period_sec: f64 },
}

impl Arrivals {
    /// `starts` ascend. A later pass follows after the trace's mean gap, or a second if it has none.
    pub fn recorded(starts: &[Duration], speed: f64) -> Option<Self> {
        let (first, count) = (*starts.first()?, starts.len() as f64);
        let length = (*starts.last()? - first).as_secs_f64();
        let period_sec = if length > 0.0 { length * count / (count - 1.0) } else { 1.0 };
        Some(Self::Recorded { speed, first, period_sec })
    }
}

impl Plan {
    /// Each conversation's time from the start of the phase, up to the duration. `starts` are the
    /// recorded ones of the shelf. A closed loop has none.
    pub fn timetable<'a>(&'a self, starts: &'a [Duration]) -> impl Iterator<Item = Duration> + 'a {
        let mut rng = seed::rng(self.seed, "arrivals", &[]);
        let (mut elapsed, mut drawn) = (0.0, 0);
        let seconds = (0..self.supply()).map_while(move |number| {
            let global = self.shard.global(number);
            Some(match self.open_loop?.arrivals {
                Arrivals::Recorded { speed, first, period_sec } => {
                    let (place, rerun) = self.locate(number);
                    let passes_sec = rerun.map_or(0.0, |rerun| rerun.pass as f64 * period_sec);
                    (passes_sec + (*starts.get(place)? - first).as_secs_f64()) / speed
                }
                Arrivals::Rate { per_sec, burstiness } if burstiness.is_infinite() => {
                    global as f64 / per_sec
                }
                Arrivals::Rate { per_sec, burstiness } => {
                    // Every shard draws every gap, so that their arrivals make one timetable.
                    let gap = Gamma::new(burstiness, 1.0 / burstiness).ok()?;
                    (drawn..global).for_each(|_| elapsed += rng.sample(gap) / per_sec);
                    drawn = global;
                    elapsed
                }
            })
        });
        let times = seconds.map(|seconds| super::pacing::span(self.ramped(seconds)));
        times.take_while(|&time| self.duration.is_none_or(|duration| time < duration))
    }

    /// Whether the input would have had more arrivals after the duration.
    pub fn outlasts_duration(&self, starts: &[Duration]) -> bool {
        self.open_loop.is_some()
            && self.duration.is_some()
            && (self.repeat.is_some() || self.timetable(starts).count() < self.supply())
    }

    /// Stretches the start, so that the rate rises from nothing in a straight line.
    fn ramped(&self, seconds: f64) -> f64 {
        let ramp = self.ramp_up.as_secs_f64();
        if seconds < ramp / 2.0 { (2.0 * ramp * seconds).sqrt() } else { seconds + ramp / 2.0 }
    }

    /// In a closed loop, clients join one by one over the ramp.
    pub fn client_start(&self, client: usize) -> Duration {
        let all = self.num_clients + self.other_clients;
        self.ramp_up.mul_f64(self.shard.global(client) as f64 / all as f64)
    }
}
