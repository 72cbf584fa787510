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
    /// A trace's own times, this many times as fast.
    Recorded { speed: f64 },
}

impl Plan {
    /// Each conversation's time from the start of the phase, up to the duration. `starts` are the
    /// recorded ones, ascending. A closed loop has none.
    pub fn timetable<'a>(&'a self, starts: &'a [Duration]) -> impl Iterator<Item = Duration> + 'a {
        let mut rng = seed::rng(self.seed, "arrivals", &[]);
        let mut elapsed = 0.0;
        let seconds = (0..self.supply()).map_while(move |number| {
            Some(match self.open_loop?.arrivals {
                Arrivals::Recorded { speed } => recorded(starts, number)? / speed,
                Arrivals::Rate { per_sec, burstiness } if burstiness.is_infinite() => {
                    number as f64 / per_sec
                }
                Arrivals::Rate { per_sec, burstiness } => {
                    let gap = rng.sample(Gamma::new(burstiness, 1.0 / burstiness).ok()?) / per_sec;
                    elapsed += gap;
                    elapsed - gap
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
        self.ramp_up.mul_f64(client as f64 / self.num_clients as f64)
    }
}

/// A later pass follows the one before after the trace's mean gap, or a second if it has none.
fn recorded(starts: &[Duration], number: usize) -> Option<f64> {
    let since_first = |start: &Duration| (*start - starts[0]).as_secs_f64();
    let (length, count) = (since_first(starts.last()?), starts.len());
    let period = if length > 0.0 { length * count as f64 / (count - 1) as f64 } else { 1.0 };
    Some((number / count) as f64 * period + since_first(&starts[number % count]))
}
