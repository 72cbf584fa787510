//! One client's open conversations, and the order in which it serves them.

use std::collections::VecDeque;

use rand::RngExt;

use super::{Counters, Plan, Sampling, Stage};
use crate::base::seed::{self, Rng};

/// An open conversation. `state` is the caller's, and is empty until its first turn.
pub struct Seat<T> {
    pub conversation: usize,
    pub state: Option<T>,
}

pub struct Roster<'a, T> {
    plan: &'a Plan,
    counters: &'a Counters,
    waiting: VecDeque<Seat<T>>,
    rng: Rng,
}

impl<'a, T> Roster<'a, T> {
    /// Takes this client's share of the first conversations, dealt round the clients like cards.
    pub fn new(client: usize, plan: &'a Plan, counters: &'a Counters) -> Self {
        let dealt = (client..plan.num_dealt()).step_by(plan.num_clients);
        let waiting = dealt.map(|conversation| Seat { conversation, state: None }).collect();
        Self { plan, counters, waiting, rng: seed::rng(plan.seed, "sampling", &[client as u64]) }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The conversation whose turn must be sent now, or none if this client is done.
    pub fn next_turn(&mut self) -> Option<Seat<T>> {
        if self.waiting.is_empty() || !self.counters.claim_request() {
            return None;
        }
        match self.plan.sampling {
            Sampling::RoundRobin => self.waiting.pop_front(),
            Sampling::Random => {
                self.waiting.swap_remove_back(self.rng.random_range(..self.waiting.len()))
            }
        }
    }

    /// The conversation has more turns.
    pub fn requeue(&mut self, seat: Seat<T>) {
        self.waiting.push_back(seat);
    }

    /// The conversation has finished or failed, and another takes its seat.
    pub fn replace(&mut self) {
        match self.counters.claim_conversation(self.plan) {
            Some(conversation) => self.waiting.push_back(Seat { conversation, state: None }),
            None if self.plan.early_stop => self.counters.advance_to(Stage::StoppedEarly),
            None => {}
        }
    }
}
