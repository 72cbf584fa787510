//! Who sends what, and when. No I/O happens here, so all of it is tested on virtual time.

mod counters;
mod pacing;
mod roster;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

pub use counters::{Counters, Stage};
pub use pacing::Pacing;
pub use roster::{Roster, Seat};

/// One phase of load.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub num_conversations: usize,
    /// When those run out, the input starts over.
    pub repeat: Option<Repeat>,
    pub num_clients: usize,
    /// Conversations open at once, over all clients.
    pub num_open: usize,
    pub max_requests: Option<u64>,
    /// End when a finished conversation can't be replaced.
    pub early_stop: bool,
    pub sampling: Sampling,
    pub seed: u64,
    pub pacing: Pacing,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Repeat {
    /// Where on the shelf the conversations are in their unused state, and how many.
    pub start: usize,
    pub count: usize,
}

/// Which of its open conversations a client serves next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Sampling {
    #[default]
    RoundRobin,
    Random,
}

impl Plan {
    /// Every conversation's first request, as fast as the same clients can send them.
    pub fn warmup(&self) -> Self {
        Self {
            num_open: self.num_clients,
            repeat: None,
            max_requests: None,
            early_stop: false,
            pacing: Pacing { request_rate: 0.0, ..self.pacing },
            ..*self
        }
    }

    /// How many requests the phase will send if none fails and all take equally long.
    pub fn expected_requests(&self, turns_of: impl Fn(usize) -> u64) -> u64 {
        if let (Some(_), Some(requests)) = (self.repeat, self.max_requests) {
            return requests;
        }
        let mut requests = 0;
        self.rehearse(turns_of, |_, _| requests += 1);
        requests
    }

    /// Calls `send(conversation, turn)` in the order that the requests would then have.
    pub fn rehearse(&self, turns_of: impl Fn(usize) -> u64, mut send: impl FnMut(usize, u64)) {
        let counters = Counters::default();
        counters.begin(self);
        let mut clients: VecDeque<Roster<u64>> =
            (0..self.num_clients).map(|client| Roster::new(client, self, &counters)).collect();
        while let Some(mut roster) = clients.pop_front() {
            let Some(seat) = roster.next_turn() else { continue };
            let turn = seat.state.unwrap_or(0) + 1;
            send(seat.conversation, turn);
            match turn < turns_of(seat.conversation) {
                true => roster.requeue(Seat { state: Some(turn), ..seat }),
                false => roster.replace(),
            }
            clients.push_back(roster);
        }
    }

    /// The place on the shelf of the conversation with this number, and the pass that it belongs to.
    pub fn locate(&self, number: usize) -> (usize, usize) {
        match (self.repeat, number.checked_sub(self.num_conversations)) {
            (Some(Repeat { start, count }), Some(beyond)) => {
                (start + beyond % count, 1 + beyond / count)
            }
            _ => (number, 0),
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
