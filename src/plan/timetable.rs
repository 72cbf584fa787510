//! When an open loop's conversations arrive, and when a closed loop's clients start. Nothing that
//! the server does affects either.

use std::time::Duration;

use rand::RngExt;
use rand_distr::Gamma;

use super::open_loop::Arrivals;
use super::pacing::duration_or_max;
use super::phase::Plan;
use crate::base::seed::{self, Rng};

impl Plan {
    /// Each conversation's arrival time from the start of the phase, up to the duration. `starts`
    /// are the recorded start times of the scripts in the script table. A closed loop has no
    /// arrivals.
    pub fn timetable<'a>(&'a self, starts: &'a [Duration]) -> impl Iterator<Item = Duration> + 'a {
        let mut gamma = GammaArrivals::new(self.seed);
        (0..self.available_conversations())
            .map_while(move |number| self.arrival_sec(number, starts, &mut gamma))
            .map(|seconds| duration_or_max(self.stretch_for_ramp(seconds)))
            .take_while(|&time| self.duration.is_none_or(|duration| time < duration))
    }

    /// When the conversation with this number would arrive if there were no ramp.
    fn arrival_sec(
        &self,
        number: usize,
        starts: &[Duration],
        gamma: &mut GammaArrivals,
    ) -> Option<f64> {
        let global_number = self.shard.global(number);
        match self.open_loop?.arrivals {
            Arrivals::Recorded { speed, first, period_sec } => {
                let (position, rerun) = self.locate(number);
                let pass_start_sec = match rerun {
                    Some(rerun) => rerun.pass as f64 * period_sec,
                    None => 0.0,
                };
                let offset_sec = (*starts.get(position)? - first).as_secs_f64();
                Some((pass_start_sec + offset_sec) / speed)
            }
            Arrivals::Rate { per_sec, burstiness } if burstiness.is_infinite() => {
                Some(global_number as f64 / per_sec)
            }
            Arrivals::Rate { per_sec, burstiness } => {
                gamma.advance_to(global_number, per_sec, burstiness)
            }
        }
    }

    /// Whether the input would have had more arrivals after the duration.
    pub fn outlasts_duration(&self, starts: &[Duration]) -> bool {
        if self.open_loop.is_none() || self.duration.is_none() {
            return false;
        }
        self.repeat.is_some() || self.timetable(starts).count() < self.available_conversations()
    }

    /// Stretches the start of the timetable, so that the rate rises from nothing in a straight
    /// line.
    ///
    /// By time t of such a ramp, as many have arrived as by t² / (2 × ramp) at the full rate. This
    /// function is the inverse of that. After the ramp, everything is late by half the ramp.
    fn stretch_for_ramp(&self, seconds: f64) -> f64 {
        let ramp = self.ramp_up.as_secs_f64();
        if seconds < ramp / 2.0 { (2.0 * ramp * seconds).sqrt() } else { seconds + ramp / 2.0 }
    }

    /// When each client starts. In an open loop each arrival is a client.
    pub fn client_starts<'a>(
        &'a self,
        starts: &'a [Duration],
    ) -> impl Iterator<Item = Duration> + 'a {
        let num_fixed = if self.open_loop.is_some() { 0 } else { self.num_clients };
        (0..num_fixed).map(|client| self.client_start(client)).chain(self.timetable(starts))
    }

    /// When a closed loop's client starts. The clients of all shards join one by one over the ramp.
    pub(super) fn client_start(&self, client: usize) -> Duration {
        let all_clients = self.num_clients + self.other_clients;
        let share = self.shard.global(client) as f64 / all_clients as f64;
        // A client is part of the way through a pause, which is exponentially distributed.
        let mut pause_sec = 0.0;
        if self.pacing.request_rate > 0.0 {
            pause_sec = -(1.0 - share).ln() / self.pacing.request_rate;
        }
        self.ramp_up.mul_f64(share).max(duration_or_max(pause_sec))
    }

    /// How long after its client's start one of the first conversations is due.
    pub(super) fn spread_start(&self, number: usize) -> Duration {
        let all_open = self.initial_conversations() * self.shard.count;
        self.spread.start_after(self.shard.global(number) as f64 / all_open.max(1) as f64)
    }
}

/// The whole run's arrivals, with gamma-distributed gaps. Every shard draws every gap, so that the
/// shards' arrivals together make one timetable.
struct GammaArrivals {
    rng: Rng,
    gaps_drawn: usize,
    elapsed_sec: f64,
}

impl GammaArrivals {
    fn new(seed: u64) -> Self {
        Self { rng: seed::rng(seed, "arrivals", &[]), gaps_drawn: 0, elapsed_sec: 0.0 }
    }

    /// Draws the gaps up to the arrival with this number, and returns that arrival's time.
    fn advance_to(&mut self, global_number: usize, per_sec: f64, burstiness: f64) -> Option<f64> {
        // This scale gives the distribution a mean of 1.
        let unit_gap = Gamma::new(burstiness, 1.0 / burstiness).ok()?;
        while self.gaps_drawn < global_number {
            self.elapsed_sec += self.rng.sample(unit_gap) / per_sec;
            self.gaps_drawn += 1;
        }
        Some(self.elapsed_sec)
    }
}
