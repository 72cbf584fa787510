//! The settings that decide how long a client waits.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A request's timeout is raised to this much for each token that it asks for.
const TIMEOUT_PER_TOKEN: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pacing {
    /// Each client's rate, in requests a second. Zero means that clients do not pause.
    pub request_rate: f64,
    pub think_time: ThinkRule,
    /// The longest that a conversation and its sub-agents may all be idle.
    pub idle_cap: Option<Duration>,
    pub max_retries: u32,
    pub request_timeout: Duration,
}

/// The wait from an answer to its conversation's next turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum ThinkRule {
    /// The next turn does not wait.
    #[default]
    None,
    /// The wait is the one that the input records, divided by `speed`.
    Recorded { speed: f64 },
    /// The wait is uniformly distributed between a minimum and a maximum, in seconds.
    Between(f64, f64),
    /// The wait is exponentially distributed with this mean, in seconds.
    Exponential { mean: f64 },
}

impl ThinkRule {
    /// A recorded time at the speed that it is played at. It is zero unless recorded times are kept.
    pub(super) fn as_played(self, recorded: Option<Duration>) -> Duration {
        match (self, recorded) {
            (Self::Recorded { speed }, Some(time)) => duration_or_max(time.as_secs_f64() / speed),
            _ => Duration::ZERO,
        }
    }
}

impl Pacing {
    /// The time that a whole request may take.
    pub fn timeout(&self, requested_tokens: Option<u32>) -> Duration {
        self.request_timeout.max(TIMEOUT_PER_TOKEN * requested_tokens.unwrap_or(0))
    }
}

/// Converts seconds to a duration. A number that no duration can hold gives the longest one.
pub(super) fn duration_or_max(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}
