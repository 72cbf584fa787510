//! Who sends what, and when. No I/O happens here, so all of it is tested on virtual time.

mod client_queue;
mod counters;
mod pacing;
mod timetable;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use counters::{Counters, Line, Stage};
pub use pacing::{Pacing, ThinkTime};
pub use timetable::{Arrivals, OpenLoop};

use crate::base::clock::Time;
use crate::base::shard::{InputShare, Shard};
pub use client_queue::{ClientQueue, OpenConversation};

/// One phase of load.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub num_conversations: usize,
    /// When those run out, the input starts over.
    pub repeat: Option<Repeat>,
    /// Each arrival is then a client of its own, and the next two are for the warm-up alone.
    pub open_loop: Option<OpenLoop>,
    pub num_clients: usize,
    /// Conversations open at once, over all clients.
    pub num_open: usize,
    pub max_requests: Option<u64>,
    /// No turn starts after it.
    pub duration: Option<Duration>,
    pub ramp_up: Duration,
    /// End when a finished conversation can't be replaced.
    pub early_stop: bool,
    pub sampling: Sampling,
    pub seed: u64,
    pub pacing: Pacing,
    pub shard: Shard,
    /// Those of the other shards.
    pub other_clients: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Repeat {
    /// Where on the shelf a lap of the conversations starts, in their unused state.
    pub start: usize,
    pub share: InputShare,
}

/// A conversation that is sent again.
pub struct Rerun {
    /// Its place in the workload, which goes on past the end.
    pub index: usize,
    pub pass: usize,
}

/// Which of its open conversations a client serves next.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Sampling {
    #[default]
    RoundRobin,
    Random,
}

impl Plan {
    /// This shard's part of the whole run's plan.
    pub fn share(&self, shard: Shard) -> Self {
        // An open loop's are only for its warm-up, and may be fewer than the shards.
        let [num_clients, num_open] =
            [self.num_clients, self.num_open].map(|total| shard.share(total).max(1));
        let limit = |total: Option<usize>| total.map(|total| shard.share(total));
        Self {
            num_conversations: shard.share(self.num_conversations),
            repeat: self
                .repeat
                .map(|repeat| Repeat { share: InputShare { shard, ..repeat.share }, ..repeat }),
            open_loop: self.open_loop.map(|open| OpenLoop {
                most_in_flight: limit(open.most_in_flight),
                most_open: limit(open.most_open),
                ..open
            }),
            num_clients,
            num_open,
            max_requests: self.max_requests.map(|total| shard.share(total as usize) as u64),
            shard,
            other_clients: self.num_clients.saturating_sub(num_clients),
            ..*self
        }
    }

    /// Every conversation's first request, as fast as the same clients can send them.
    pub fn warmup(&self) -> Self {
        Self {
            num_open: self.num_clients,
            repeat: None,
            max_requests: None,
            open_loop: None,
            duration: None,
            ramp_up: Duration::ZERO,
            early_stop: false,
            pacing: Pacing { request_rate: 0.0, ..self.pacing },
            ..*self
        }
    }

    /// How many requests the phase will send if none fails and all take equally long.
    /// None if that depends on how fast the server is.
    pub fn expected_requests(&self, turns_of: impl Fn(usize) -> u64) -> Option<u64> {
        if self.duration.is_some() || self.repeat.is_some() {
            return self.max_requests.filter(|_| self.duration.is_none());
        }
        let mut requests = 0;
        self.rehearse(turns_of, |_, _| requests += 1);
        Some(requests)
    }

    /// Calls `send(conversation, turn)` in the order that the requests would then have.
    pub fn rehearse(&self, turns_of: impl Fn(usize) -> u64, mut send: impl FnMut(usize, u64)) {
        let (plan, counters) = (Self { open_loop: None, ..*self }, Counters::default());
        counters.begin(&plan);
        let mut clients: VecDeque<ClientQueue<u64>> = (0..plan.num_clients)
            .map(|client| ClientQueue::new(client, &plan, &counters))
            .collect();
        while let Some(mut queue) = clients.pop_front() {
            let Some(seat) = queue.next_turn(Time::default()) else { continue };
            let turn = seat.state.unwrap_or(0) + 1;
            send(seat.conversation, turn);
            match turn < turns_of(seat.conversation) {
                true => queue.requeue(OpenConversation { state: Some(turn), ..seat }),
                false => queue.replace(),
            }
            clients.push_back(queue);
        }
    }

    /// The place on the shelf of the conversation with this number.
    pub fn locate(&self, number: usize) -> (usize, Option<Rerun>) {
        match (self.repeat, number.checked_sub(self.num_conversations)) {
            (Some(Repeat { start, share }), Some(beyond)) => {
                let index = share.first_pass() + beyond;
                (start + index % share.lap(), Some(Rerun { index, pass: share.pass(index) }))
            }
            _ => (number, None),
        }
    }

    fn supply(&self) -> usize {
        if self.repeat.is_some() { usize::MAX } else { self.num_conversations }
    }

    /// Conversations that are dealt out before the first request.
    fn num_dealt(&self) -> usize {
        // An endless input has a conversation for any number of seats, but most would never speak.
        let requests = self.max_requests.filter(|_| self.repeat.is_some());
        self.num_open
            .min(requests.map_or(self.supply(), |requests| self.num_clients.max(requests as usize)))
    }
}

#[cfg(test)]
mod tests;
