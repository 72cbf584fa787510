//! When requests are sent, and from where.

use std::fmt;
use std::time::Duration;

use super::values::Spelled;
use crate::analysis::Preset;
use crate::base::shard::Shard;
use crate::base::text::as_percent;
use crate::plan::Sampling;

/// When requests are sent, and by how many clients.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadSpec {
    /// The number of clients, each with one request in flight. The default is 1. In an open loop it
    /// is a limit on the requests in flight, and by default there is none.
    pub num_clients: Option<usize>,
    /// The conversations that are open at once, over all clients. The default is one for each client.
    pub max_active_conversations: Option<usize>,
    /// This many people or agents each play one conversation after another, with its waits and its
    /// sub-agents. It takes the place of `num_clients` and `max_active_conversations`.
    pub users: Option<usize>,
    /// Each user's first conversation starts part of the way in.
    pub start_at: Option<Spelled<StartAt>>,
    /// Follow this benchmark's load and rules. It sets the fields that are left at their defaults.
    pub preset: Option<Preset>,
    /// Send exactly this many measured requests, if the input holds them.
    pub max_num_requests: Option<usize>,
    /// Start no request after this long.
    pub duration: Option<Duration>,
    /// Make an open loop, which starts this many conversations a second however slow the server is.
    pub arrival_rate: Option<f64>,
    /// The shape of the gaps between arrivals: 1 is Poisson, less is bursty, and infinity is even.
    pub burstiness: Option<Spelled<f64>>,
    /// The wait from an answer to its conversation's next turn. The default is the input's own.
    pub think_time: Option<Spelled<ThinkTime>>,
    /// Raise the rate, or the number of clients, from nothing over this long.
    pub ramp_up: Option<Duration>,
    /// Play the times of a trace or an agent log this many times as fast.
    pub trace_speed: Option<f64>,
    /// The longest that a conversation and its sub-agents may all be idle. The default is five
    /// recorded minutes for users with recorded waits, and otherwise there is no limit.
    pub idle_cap: Option<Duration>,
    /// Which of its open conversations a client serves next.
    pub conversation_sampling: Sampling,
    /// After each answer a client pauses for `1 / request_rate` seconds on average. Zero is no pause.
    pub request_rate: f64,
    /// First send every conversation's first request, unmeasured.
    pub warmup_step: bool,
    /// Cap the answers of the warm-up step.
    pub warmup_max_tokens: Option<u32>,
    /// End the run when a finished conversation can't be replaced (`--no-early-stop` turns it off).
    pub early_stop: bool,
    /// The number of workers that share the clients. The default is the cores, and at most 16.
    pub workers: Option<usize>,
    /// Send only this machine's share of the run. All shards name one shared `out_dir`.
    pub shard: Option<Shard>,
    /// How long to wait for a shard that has not joined, or has fallen silent.
    pub shard_timeout: Option<Duration>,
}

impl Default for LoadSpec {
    fn default() -> Self {
        Self {
            num_clients: None,
            max_active_conversations: None,
            users: None,
            start_at: None,
            preset: None,
            max_num_requests: None,
            duration: None,
            arrival_rate: None,
            burstiness: None,
            think_time: None,
            ramp_up: None,
            trace_speed: None,
            idle_cap: None,
            conversation_sampling: Sampling::default(),
            request_rate: 0.0,
            warmup_step: false,
            warmup_max_tokens: None,
            early_stop: true,
            workers: None,
            shard: None,
            shard_timeout: None,
        }
    }
}

impl LoadSpec {
    /// The number of clients in a closed loop.
    pub(crate) fn clients(&self) -> usize {
        self.users.or(self.num_clients).unwrap_or(1)
    }

    /// The flag that has set that number.
    pub(crate) fn clients_flag(&self) -> &'static str {
        if self.users.is_some() { "--users" } else { "-p (--num-clients)" }
    }

    /// The number of open conversations in a closed loop.
    pub(crate) fn open_conversations(&self) -> usize {
        self.max_active_conversations.unwrap_or(self.clients())
    }

    /// A run on one machine is shard 0 of 1.
    pub(crate) fn own_shard(&self) -> Shard {
        self.shard.unwrap_or_default()
    }
}

/// How far into their first conversations the users start, in shares of those conversations' time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StartAt {
    /// The least share, from 0 to 1.
    pub from: f64,
    /// The greatest share. The users are spread evenly up to it.
    pub to: f64,
}

/// It is shown as `--start-at` takes it.
impl fmt::Display for StartAt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.from, self.to].map(as_percent);
        write!(f, "{from}%..{to}%")
    }
}

/// The wait from an answer to its conversation's next turn.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ThinkTime {
    /// Always this long.
    Fixed(Duration),
    /// Evenly spread from the first time to the second.
    Uniform(Duration, Duration),
    /// Exponentially distributed, with this mean.
    Exponential(Duration),
}

/// It is shown as `--think-time` takes it.
impl fmt::Display for ThinkTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(time) => write!(f, "{}s", time.as_secs_f64()),
            Self::Uniform(min, max) => write!(f, "{}s..{}s", min.as_secs_f64(), max.as_secs_f64()),
            Self::Exponential(mean) => write!(f, "exp:{}s", mean.as_secs_f64()),
        }
    }
}
