//! How long a client waits after an answer, before a turn and before a retry.

use std::time::Duration;

use rand::RngExt;
use rand_distr::Exp1;
use xxhash_rust::xxh3::xxh3_64;

use super::pacing::{ThinkRule, duration_or_max};
use super::phase::Plan;
use crate::base::seed::{self, Rng};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait than this has in effect refused the request.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(300);

impl Plan {
    /// A client's pause after a turn. It is exponentially distributed, with a mean of one over the
    /// request rate.
    pub fn pause_after(&self, conversation_id: &str, turn: u32) -> Duration {
        if self.pacing.request_rate == 0.0 {
            return Duration::ZERO;
        }
        let draw: f64 = self.turn_rng("pause", conversation_id, turn, 0).sample(Exp1);
        duration_or_max(draw / self.pacing.request_rate)
    }

    /// A conversation's think time before a turn. `recorded` is the wait that the input gives.
    pub fn think_time_before(
        &self,
        conversation_id: &str,
        turn: u32,
        recorded: Option<Duration>,
    ) -> Duration {
        let seconds = match self.pacing.think_time {
            ThinkRule::None => 0.0,
            ThinkRule::Recorded { speed } => recorded.unwrap_or_default().as_secs_f64() / speed,
            ThinkRule::Between(min, max) => {
                let draw: f64 = self.turn_rng("think", conversation_id, turn, 0).random();
                min + (max - min) * draw
            }
            ThinkRule::Exponential { mean } => {
                let draw: f64 = self.turn_rng("think", conversation_id, turn, 0).sample(Exp1);
                mean * draw
            }
        };
        duration_or_max(seconds)
    }

    /// A user thinks before a new conversation as before any other turn. No input records that wait.
    pub(super) fn wait_before_conversation(&self, number: usize) -> Duration {
        if !self.has_users {
            return Duration::ZERO;
        }
        let wait = self.think_time_before(&self.shard.global(number).to_string(), 1, None);
        wait.min(self.pacing.idle_cap.unwrap_or(Duration::MAX))
    }

    /// A sub-agent's wait from its launch to its first turn. Only recorded times have one.
    pub(super) fn launch_wait(&self, recorded: Option<Duration>) -> Duration {
        self.pacing.think_time.as_played(recorded)
    }

    /// The wait after a failed attempt, or `None` if there is to be no retry. Attempts count from
    /// 1. The wait is the server's `Retry-After`, or else an exponential backoff, and some jitter.
    pub fn backoff(
        &self,
        conversation_id: &str,
        turn: u32,
        attempt: u32,
        retry_after: Option<Duration>,
    ) -> Option<Duration> {
        if attempt > self.pacing.max_retries {
            return None;
        }
        let exponential = (FIRST_BACKOFF * 2u32.saturating_pow(attempt - 1)).min(MAX_BACKOFF);
        let wait = retry_after.unwrap_or(exponential);
        if wait > MAX_RETRY_AFTER {
            return None;
        }
        // Clients that were refused together should not come back together.
        let share = self.turn_rng("backoff", conversation_id, turn, attempt).random_range(0.0..0.2);
        Some(wait + wait.mul_f64(share))
    }

    /// A random stream that is the same whichever client sends the turn, and whenever it does.
    fn turn_rng(&self, purpose: &str, conversation_id: &str, turn: u32, attempt: u32) -> Rng {
        let keys = [xxh3_64(conversation_id.as_bytes()), turn.into(), attempt.into()];
        seed::rng(self.seed, purpose, &keys)
    }
}
