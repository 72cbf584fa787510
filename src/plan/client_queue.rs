//! One client's open conversations, and the order in which it serves them.

use std::collections::VecDeque;

use rand::RngExt;

use super::counters::{Counters, Stage};
use super::phase::{Plan, Sampling};
use crate::base::clock::Time;
use crate::base::seed::{self, Rng};

/// A conversation that a client has taken and not yet finished.
pub struct OpenConversation<T> {
    /// The conversation's number in the plan.
    pub conversation: usize,
    /// What the caller keeps from one turn to the next. It is `None` before the first turn.
    pub state: Option<T>,
    /// When the conversation's think time is over.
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
    /// Takes this client's share of the first conversations, which go to the clients in turn. In an
    /// open loop, its share is the one conversation that has the client's own number.
    pub fn new(client: usize, plan: &'a Plan, counters: &'a Counters) -> Self {
        let end = if plan.open_loop.is_some() { client + 1 } else { plan.initial_conversations() };
        let waiting = (client..end).step_by(plan.num_clients).map(OpenConversation::new).collect();
        let rng = seed::rng(plan.seed, "sampling", &[plan.shard.global(client) as u64]);
        Self { plan, counters, waiting, rng }
    }

    /// When the client next has a turn to send, if it is free from the time `free` on. Returns
    /// `None` if it has no conversation left.
    pub fn next_due(&self, free: Time) -> Option<Time> {
        if self.waiting.iter().any(|open| open.ready <= free) {
            return Some(free);
        }
        self.waiting.iter().map(|open| open.ready).min()
    }

    /// Takes out the conversation whose turn must be sent at `due`, the time that `next_due` gave.
    /// Returns `None` if this client is done.
    pub fn next_turn(&mut self, due: Time) -> Option<OpenConversation<T>> {
        let first_ready = self.ready_positions(due).next()?;
        if !self.counters.claim_request() {
            return None;
        }
        match self.plan.sampling {
            Sampling::RoundRobin => self.waiting.remove(first_ready),
            Sampling::Random => {
                let position = self.random_ready_position(due)?;
                self.waiting.swap_remove_back(position)
            }
        }
    }

    /// The positions in the queue of the conversations whose think time is over at `due`.
    fn ready_positions(&self, due: Time) -> impl Iterator<Item = usize> {
        (0..self.waiting.len()).filter(move |&position| self.waiting[position].ready <= due)
    }

    fn random_ready_position(&mut self, due: Time) -> Option<usize> {
        // Without think times every conversation is ready, and the first draw will do.
        let position = self.rng.random_range(..self.waiting.len());
        if self.waiting[position].ready <= due {
            return Some(position);
        }
        let num_ready = self.ready_positions(due).count();
        let draw = self.rng.random_range(..num_ready);
        self.ready_positions(due).nth(draw)
    }

    /// Puts back a conversation that has more turns.
    pub fn requeue(&mut self, open: OpenConversation<T>) {
        self.waiting.push_back(open);
    }

    /// Opens a new conversation in place of one that has finished.
    pub fn replace(&mut self) {
        if !self.open_next() && self.plan.early_stop {
            self.counters.close(Stage::StoppedEarly);
        }
    }

    /// Opens a new conversation in place of one that has failed. If there is none, the phase goes
    /// on, since one failure should not cut the healthy conversations short.
    pub fn replace_failed(&mut self) {
        self.open_next();
    }

    /// Returns whether there was a conversation to open. An open loop opens none here, as its
    /// conversations come by the timetable.
    fn open_next(&mut self) -> bool {
        if self.plan.open_loop.is_some() {
            return false;
        }
        let Some(conversation) = self.counters.claim_conversation(self.plan) else { return false };
        self.waiting.push_back(OpenConversation::new(conversation));
        true
    }
}
