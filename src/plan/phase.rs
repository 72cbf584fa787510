//! The plan for one phase of load, and the plans for a shard and a warm-up that follow from it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::open_loop::OpenLoop;
use super::pacing::{Pacing, ThinkRule};
use super::spread::Spread;
use crate::base::shard::{InputShare, Shard};

/// This many clients send the warm-up of a load that has no clients of its own, or has users.
pub const WARMUP_CLIENTS: usize = 16;

/// One phase of load.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub num_conversations: usize,
    /// How the input starts over when its conversations run out, if it does.
    pub repeat: Option<Repeat>,
    /// The arrivals and limits of an open loop. Each arrival is a client of its own, so
    /// `num_clients` and `num_open` then apply only to the warm-up.
    pub open_loop: Option<OpenLoop>,
    pub num_clients: usize,
    /// The number of conversations that are open at once, over all clients.
    pub num_open: usize,
    /// Each client is a user, who has one conversation open and runs its sub-agents in parallel.
    pub has_users: bool,
    pub max_requests: Option<u64>,
    /// The time after which no turn starts.
    pub duration: Option<Duration>,
    /// The time over which the load rises from nothing to its full level.
    pub ramp_up: Duration,
    /// How the first conversations of a closed loop are spread over time.
    pub spread: Spread,
    /// When no client has had a request in flight for this long, all waits are shortened alike.
    pub run_idle_cap: Option<Duration>,
    /// Whether the phase ends when a finished conversation can't be replaced.
    pub early_stop: bool,
    pub sampling: Sampling,
    pub seed: u64,
    pub pacing: Pacing,
    pub shard: Shard,
    /// The number of clients that the other shards have.
    pub other_clients: usize,
}

/// Where the conversations come from once the input has been used up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Repeat {
    /// The position in the script table at which one lap of the conversations starts, in their
    /// unused state.
    pub start: usize,
    pub share: InputShare,
    /// The index of the first conversation that has no script of its own.
    pub first_index: usize,
}

impl Repeat {
    pub fn new(share: InputShare) -> Self {
        Self { start: 0, share, first_index: share.first_pass() }
    }
}

/// A conversation that is sent again.
pub struct Rerun {
    /// The conversation's index in the workload, which goes on counting past the workload's end.
    pub index: usize,
    /// The pass over the input that the conversation belongs to, counted from 0.
    pub pass: usize,
}

/// Which of its open conversations a client serves next.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Sampling {
    /// The client serves the ready conversation that has been in its queue the longest.
    #[default]
    RoundRobin,
    /// The client draws one of its ready conversations at random, from the run's seed.
    Random,
}

impl Plan {
    /// One shard's part of the whole run's plan.
    pub fn share(&self, shard: Shard) -> Self {
        let mut plan = Self { shard, ..*self };
        plan.num_conversations = shard.share(self.num_conversations);
        plan.max_requests = self.max_requests.map(|total| shard.share(total as usize) as u64);
        // An open loop may have fewer clients than shards, as it needs them only for its warm-up.
        plan.num_clients = shard.share(self.num_clients).max(1);
        plan.num_open = shard.share(self.num_open).max(1);
        plan.other_clients = self.num_clients.saturating_sub(plan.num_clients);
        if let Some(repeat) = &mut plan.repeat {
            *repeat = Repeat::new(InputShare { shard, ..repeat.share });
        }
        if let Some(open_loop) = &mut plan.open_loop {
            open_loop.most_in_flight = open_loop.most_in_flight.map(|total| shard.share(total));
            open_loop.most_open = open_loop.most_open.map(|total| shard.share(total));
        }
        plan
    }

    /// The plan that sends the unmeasured requests, as fast as the clients can.
    pub fn warmup(&self) -> Self {
        // All the users at once would be a burst that the server may not bear.
        let num_clients =
            if self.has_users { self.num_clients.min(WARMUP_CLIENTS) } else { self.num_clients };
        Self {
            num_clients,
            num_open: num_clients,
            has_users: false,
            repeat: None,
            max_requests: None,
            open_loop: None,
            duration: None,
            ramp_up: Duration::ZERO,
            spread: Spread::default(),
            run_idle_cap: None,
            early_stop: false,
            pacing: Pacing { request_rate: 0.0, think_time: ThinkRule::None, ..self.pacing },
            ..*self
        }
    }

    /// The position in the script table of the conversation with this number, and a `Rerun` if the
    /// number is past the end of the input.
    pub fn locate(&self, number: usize) -> (usize, Option<Rerun>) {
        let Some(Repeat { start, share, first_index }) = self.repeat else {
            return (number, None);
        };
        if number < self.num_conversations {
            return (number, None);
        }
        let index = first_index + (number - self.num_conversations);
        let position = start + index % share.period();
        (position, Some(Rerun { index, pass: share.pass(index) }))
    }

    /// Otherwise a client has one request in flight, and serves a conversation's streams in turn.
    pub fn runs_subagents_in_parallel(&self) -> bool {
        self.has_users || self.open_loop.is_some()
    }

    /// The number of conversations that the phase can start. A repeated input has no end.
    pub(super) fn available_conversations(&self) -> usize {
        if self.repeat.is_some() { usize::MAX } else { self.num_conversations }
    }

    /// The number of conversations that are handed to the clients before the first request.
    pub fn initial_conversations(&self) -> usize {
        // A repeated input could open any number of conversations, but those beyond the number of
        // requests would never send one.
        if self.repeat.is_some()
            && let Some(requests) = self.max_requests
        {
            return self.num_open.min(self.num_clients.max(requests as usize));
        }
        self.num_open.min(self.available_conversations())
    }
}
