//! Who sends what, and when. No I/O happens here, so all of it is tested on virtual time.

mod counters;
mod pacing;
mod roster;
mod timetable;

use std::collections::VecDeque;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use counters::{Counters, Line, Stage};
pub use pacing::{Pacing, ThinkTime};
pub use timetable::{Arrivals, OpenLoop};

use crate::base::clock::Time;
pub use roster::{Roster, Seat};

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
        let mut clients: VecDeque<Roster<u64>> =
            (0..plan.num_clients).map(|client| Roster::new(client, &plan, &counters)).collect();
        while let Some(mut roster) = clients.pop_front() {
            let Some(seat) = roster.next_turn(Time::default()) else { continue };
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
