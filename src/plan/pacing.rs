//! How long a client waits: after an answer, before a turn or a retry, and for a reply.

use std::time::Duration;

use rand::RngExt;
use rand_distr::Exp1;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Plan;
use crate::base::seed::{self, Rng};

const TIMEOUT_PER_TOKEN: Duration = Duration::from_millis(200);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A server that asks for a longer wait has in effect said no.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pacing {
    /// For each client, in requests a second. Zero means no pauses.
    pub request_rate: f64,
    pub think_time: ThinkTime,
    pub max_retries: u32,
    pub request_timeout: Duration,
}

/// The wait from an answer to its conversation's next turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ThinkTime {
    #[default]
    None,
    /// The input's own, this many times as fast.
    Recorded {
        speed: f64,
    },
    /// In seconds, evenly spread between the two.
    Between(f64, f64),
    Exponential {
        mean: f64,
    },
}

pub(super) fn span(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

impl Pacing {
    pub fn timeout(&self, requested_tokens: Option<u32>) -> Duration {
        self.request_timeout.max(TIMEOUT_PER_TOKEN * requested_tokens.unwrap_or(0))
    }
}

impl Plan {
    pub fn pause_after(&self, conversation_id: &str, turn: u32) -> Duration {
        if self.pacing.request_rate == 0.0 {
            return Duration::ZERO;
        }
        let draw: f64 = self.rng("pause", conversation_id, turn, 0).sample(Exp1);
        span(draw / self.pacing.request_rate)
    }

    pub fn think_before(
        &self,
        conversation_id: &str,
        turn: u32,
        recorded: Option<Duration>,
    ) -> Duration {
        let rng = || self.rng("think", conversation_id, turn, 0);
        span(match self.pacing.think_time {
            ThinkTime::None => 0.0,
            ThinkTime::Recorded { speed } => recorded.unwrap_or_default().as_secs_f64() / speed,
            ThinkTime::Between(least, most) => least + (most - least) * rng().random::<f64>(),
            ThinkTime::Exponential { mean } => mean * rng().sample::<f64, _>(Exp1),
        })
    }

    /// The wait after a failed attempt, counted from 1; none if there is to be no other.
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
        // Clients that were refused together should not come back together.
        let jitter = self.rng("backoff", conversation_id, turn, attempt).random_range(1.0..1.2);
        match retry_after {
            Some(asked) => (asked <= LONGEST_RETRY_AFTER).then_some(asked),
            None => Some(
                (FIRST_BACKOFF * 2u32.saturating_pow(attempt - 1))
                    .min(LONGEST_BACKOFF)
                    .mul_f64(jitter),
            ),
        }
    }

    fn rng(&self, purpose: &str, conversation_id: &str, turn: u32, attempt: u32) -> Rng {
        seed::rng(
            self.seed,
            purpose,
            &[xxh3_64(conversation_id.as_bytes()), turn.into(), attempt.into()],
        )
    }
}
