//! The settings of an open loop, in which conversations arrive whatever the server does.

use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct OpenLoop {
    pub arrivals: Arrivals,
    /// The limit on requests in flight. A request over the limit waits in line.
    pub most_in_flight: Option<usize>,
    /// The limit on open conversations. A conversation over the limit waits in line.
    pub most_open: Option<usize>,
}

/// How the conversations' arrival times are decided.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Arrivals {
    /// The gaps between arrivals are drawn from a gamma distribution.
    Rate {
        per_sec: f64,
        /// The distribution's shape. 1 gives a Poisson process, less gives bursts, and infinity
        /// gives even gaps.
        burstiness: f64,
    },
    /// Conversations arrive at a trace's own times.
    Recorded {
        /// How many times as fast as recorded the trace is played.
        speed: f64,
        /// The trace's first start, which becomes the start of the run.
        first: Duration,
        /// The recorded seconds from the start of one pass over the trace to the start of the next.
        period_sec: f64,
    },
}

impl Arrivals {
    /// The mean rate, if the input of this many conversations is repeated without end.
    pub fn per_sec(self, num_conversations: usize) -> f64 {
        match self {
            Self::Rate { per_sec, .. } => per_sec,
            Self::Recorded { speed, period_sec, .. } => {
                num_conversations as f64 * speed / period_sec
            }
        }
    }

    /// Arrivals at the recorded `starts`, which must ascend. Each pass follows the one before after
    /// the trace's mean gap, or after a second if the trace has no gaps.
    pub fn recorded(starts: &[Duration], speed: f64) -> Option<Self> {
        let first = *starts.first()?;
        let last = *starts.last()?;
        let count = starts.len() as f64;
        let length_sec = (last - first).as_secs_f64();
        let period_sec = if length_sec > 0.0 { length_sec * count / (count - 1.0) } else { 1.0 };
        Some(Self::Recorded { speed, first, period_sec })
    }
}
