//! Spreading the starts of clients that wait between their turns.
//!
//! At a random moment of a long run, each conversation is part of the way from one request to its
//! next. Starts that are spread like the rest of those gaps (the *residual life* of renewal theory)
//! give the run its steady rate from the first second.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pacing::{Pacing, ThinkRule, duration_or_max};
use crate::base::conversation::Conversation;

const NUM_QUANTILES: usize = 32;
/// A distribution of think times is stood in for by this many of its quantiles.
const NUM_THINK_TIMES: usize = 1000;
/// One recorded pause of hours should not keep most of the clients from starting.
const LONGEST_RECORDED_SEC: f64 = 300.0;
/// This share of the recorded waits are usual ones, and the rest are long pauses.
const USUAL_SHARE: f64 = 0.9;

/// Evenly spaced quantiles of the start times, in seconds. By default everything starts at once.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Spread([f64; NUM_QUANTILES]);

impl Spread {
    pub fn of(pacing: &Pacing, conversations: &[Conversation]) -> Self {
        let cap_sec = pacing.idle_cap.map_or(f64::INFINITY, |cap| cap.as_secs_f64());
        let shares = (0..NUM_THINK_TIMES).map(|step| (step as f64 + 0.5) / NUM_THINK_TIMES as f64);
        let mut gaps: Vec<f64> = match pacing.think_time {
            ThinkRule::None => Vec::new(),
            ThinkRule::Recorded { speed } => recorded_gaps(conversations, speed, cap_sec),
            ThinkRule::Between(min, max) => {
                shares.map(|share| (min + (max - min) * share).min(cap_sec)).collect()
            }
            ThinkRule::Exponential { mean } => {
                shares.map(|share| (-mean * (1.0 - share).ln()).min(cap_sec)).collect()
            }
        };
        gaps.sort_by(f64::total_cmp);
        let total: f64 = gaps.iter().sum();
        Self(std::array::from_fn(|step| {
            time_covering(&gaps, total * step as f64 / (NUM_QUANTILES - 1) as f64)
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

/// The seconds from each request of a stream to its next.
fn recorded_gaps(conversations: &[Conversation], speed: f64, cap_sec: f64) -> Vec<f64> {
    let seconds = |time: Duration| time.as_secs_f64() / speed;
    let mut gaps = Vec::new();
    let mut has_latencies = false;
    for stream in conversations.iter().flat_map(Conversation::streams) {
        for (turn, next) in stream.turns.iter().zip(&stream.turns[1..]) {
            let Some(wait) = next.delay else { continue };
            let latency_sec = turn.recorded_latency.map_or(0.0, seconds);
            has_latencies |= turn.recorded_latency.is_some();
            gaps.push((latency_sec + seconds(wait).min(cap_sec)).min(LONGEST_RECORDED_SEC));
        }
    }
    // Without the answers' times, a few long pauses would seem to take up nearly all of a client's
    // time, and most clients would start late. So no client starts in one.
    if !has_latencies && !gaps.is_empty() {
        gaps.sort_by(f64::total_cmp);
        let longest_usual = gaps[(USUAL_SHARE * (gaps.len() - 1) as f64) as usize];
        for gap in &mut gaps {
            *gap = gap.min(longest_usual);
        }
    }
    gaps
}

/// The time at which the sorted gaps, were they all to begin together, would add up to `sum`.
fn time_covering(gaps: &[f64], sum: f64) -> f64 {
    let mut of_ended = 0.0;
    for (index, &gap) in gaps.iter().enumerate() {
        let time = (sum - of_ended) / (gaps.len() - index) as f64;
        if time <= gap {
            return time;
        }
        of_ended += gap;
    }
    gaps.last().copied().unwrap_or(0.0)
}
