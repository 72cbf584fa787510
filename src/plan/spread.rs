//! Spreading the starts of clients that wait between their turns.
//!
//! At a random moment of a long run, each conversation is part of the way through a wait. Starts
//! that are spread like the rest of those waits (the *residual life* of renewal theory) give the
//! run its steady rate from the first second.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pacing::{Pacing, ThinkRule, duration_or_max};

const NUM_QUANTILES: usize = 32;
/// A distribution of think times is stood in for by this many of its quantiles.
const NUM_THINK_TIMES: usize = 1000;
/// One recorded pause of hours should not keep most of the clients from starting.
const LONGEST_RECORDED_SEC: f64 = 300.0;

/// Evenly spaced quantiles of the start times, in seconds. By default everything starts at once.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spread([f64; NUM_QUANTILES]);

impl Spread {
    /// `recorded` has the input's waits between turns.
    pub fn of(pacing: &Pacing, recorded: impl Iterator<Item = Duration>) -> Self {
        let shares = (0..NUM_THINK_TIMES).map(|step| (step as f64 + 0.5) / NUM_THINK_TIMES as f64);
        let mut waits: Vec<f64> = match pacing.think_time {
            ThinkRule::None => Vec::new(),
            ThinkRule::Recorded { speed } => recorded
                .map(|wait| (wait.as_secs_f64() / speed).min(LONGEST_RECORDED_SEC))
                .collect(),
            ThinkRule::Between(min, max) => shares.map(|share| min + (max - min) * share).collect(),
            ThinkRule::Exponential { mean } => {
                shares.map(|share| -mean * (1.0 - share).ln()).collect()
            }
        };
        if let Some(cap) = pacing.idle_cap {
            for wait in &mut waits {
                *wait = wait.min(cap.as_secs_f64());
            }
        }
        waits.sort_by(f64::total_cmp);
        let total: f64 = waits.iter().sum();
        Self(std::array::from_fn(|step| {
            time_covering(&waits, total * step as f64 / (NUM_QUANTILES - 1) as f64)
        }))
    }

    /// When the conversation starts that comes after this share of all, which is below 1.
    pub(super) fn start_after(&self, share: f64) -> Duration {
        let position = share.clamp(0.0, 1.0) * (NUM_QUANTILES - 1) as f64;
        let step = (position as usize).min(NUM_QUANTILES - 2);
        let [earlier, later] = [self.0[step], self.0[step + 1]];
        duration_or_max(earlier + (later - earlier) * (position - step as f64))
    }
}

/// The time at which the sorted waits, were they all to begin together, would add up to `sum`.
fn time_covering(waits: &[f64], sum: f64) -> f64 {
    let mut of_ended = 0.0;
    for (index, &wait) in waits.iter().enumerate() {
        let time = (sum - of_ended) / (waits.len() - index) as f64;
        if time <= wait {
            return time;
        }
        of_ended += wait;
    }
    waits.last().copied().unwrap_or(0.0)
}
