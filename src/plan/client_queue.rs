//! One client's open conversations, and the order in which it serves them.

use std::collections::VecDeque;

use rand::RngExt;

use super::{Counters, Plan, Sampling, Stage};
use crate::base::clock::Time;
use crate::base::seed::{self, Rng};

/// An open conversation. `state` is the caller's, and is empty until its first turn.
pub struct OpenConversation<T> {
    pub conversation: usize,
    pub state: Option<T>,
    /// When its think time is over.
    pub ready: Time,
}

impl<T> OpenConversation<T> {
    fn new(conversation: usize) -> Self {
        Self { conversation, state: None, ready: Time::default() }
    }
}

pub struct ClientQueue<'a, T> {
    plan: &'a Plan,
    counters: &'a Counters,
    waiting: VecDeque<OpenConversation<T>>,
    rng: Rng,
}

impl<'a, T> ClientQueue<'a, T> {
    /// Takes this client's share of the first conversations, dealt round the clients like cards.
    /// In an open loop, its share is the conversation of its own number.
    pub fn new(client: usize, plan: &'a Plan, counters: &'a Counters) -> Self {
        let end = if plan.open_loop.is_some() { client + 1 } else { plan.num_dealt() };
        let waiting = (client..end).step_by(plan.num_clients).map(OpenConversation::new).collect();
        Self {
            plan,
            counters,
            waiting,
            rng: seed::rng(plan.seed, "sampling", &[plan.shard.global(client) as u64]),
        }
    }

    /// When a client that is free from this time on has a turn to send. None if it never will.
    pub fn next_due(&self, free: Time) -> Option<Time> {
        let readiness = || self.waiting.iter().map(|seat| seat.ready);
        if readiness().any(|ready| ready <= free) { Some(free) } else { readiness().min() }
    }

    /// The conversation whose turn must be sent at `next_due`, or none if this client is done.
    pub fn next_turn(&mut self, due: Time) -> Option<OpenConversation<T>> {
        let ready = || (0..self.waiting.len()).filter(|&place| self.waiting[place].ready <= due);
        let first = ready().next().filter(|_| self.counters.claim_request())?;
        if self.plan.sampling == Sampling::RoundRobin {
            return self.waiting.remove(first);
        }
        // Without think times every seat is ready, and the first draw will do.
        let place = match self.rng.random_range(..self.waiting.len()) {
            place if self.waiting[place].ready <= due => place,
            _ => ready().nth(self.rng.random_range(..ready().count()))?,
        };
        self.waiting.swap_remove_back(place)
    }

    /// The conversation has more turns.
    pub fn requeue(&mut self, seat: OpenConversation<T>) {
        self.waiting.push_back(seat);
    }

    /// The conversation has finished or failed, and another takes its seat.
    pub fn replace(&mut self) {
        if self.plan.open_loop.is_some() {
            return;
        }
        match self.counters.claim_conversation(self.plan) {
            Some(conversation) => self.waiting.push_back(OpenConversation::new(conversation)),
            None if self.plan.early_stop => self.counters.close(Stage::StoppedEarly),
            None => {}
        }
    }
}
