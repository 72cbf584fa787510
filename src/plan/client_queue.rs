//! One client's open conversations, and the order in which it serves them.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;

use super::counters::{Counters, Stage};
use super::phase::{Plan, Sampling};
use super::progress::Progress;
use crate::base::clock::Time;
use crate::base::seed::{self, Rng};
use crate::base::tree::{Outline, TurnId};

/// A conversation that a client has taken and not yet finished.
struct OpenConversation {
    /// The conversation's number in the plan.
    number: usize,
    /// Its first turn is due at this time.
    start: Time,
    /// A conversation is read only when its first turn is sent.
    progress: Option<Progress>,
}

impl OpenConversation {
    fn next_due(&self) -> Option<Time> {
        match &self.progress {
            Some(progress) => progress.next_due(),
            None => Some(self.start),
        }
    }

    fn is_ready(&self, time: Time) -> bool {
        self.next_due().is_some_and(|due| due <= time)
    }
}

/// A turn that the client must now send.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClaimedTurn {
    /// The conversation's number in the plan.
    pub conversation: usize,
    pub turn: TurnId,
}

pub struct ClientQueue<'a> {
    plan: &'a Plan,
    counters: &'a Counters,
    /// The last is the one that was served last. Any turn in flight belongs to it, because a client
    /// has either one request in flight or one open conversation.
    open: VecDeque<OpenConversation>,
    in_flight: usize,
    /// The client sends nothing before this time.
    free: Time,
    rng: Rng,
}

impl<'a> ClientQueue<'a> {
    /// Takes this client's share of the first conversations, which go to the clients in turn. In an
    /// open loop, its share is the one conversation that has the client's own number.
    pub fn new(client: usize, start: Time, plan: &'a Plan, counters: &'a Counters) -> Self {
        let end = if plan.open_loop.is_some() { client + 1 } else { plan.initial_conversations() };
        let mut open = VecDeque::with_capacity(1);
        for number in (client..end).step_by(plan.num_clients) {
            let start = start + plan.spread_start(number);
            open.push_back(OpenConversation { number, start, progress: None });
        }
        let rng = seed::rng(plan.seed, "sampling", &[plan.shard.global(client) as u64]);
        Self { plan, counters, open, in_flight: 0, free: start, rng }
    }

    /// When the client next has a turn to send. It is None if a turn in flight has to end first, or
    /// if the client has no conversation left.
    pub fn next_due(&self) -> Option<Time> {
        if self.in_flight > 0 && !self.plan.runs_subagents_in_parallel() {
            return None;
        }
        if self.open.iter().any(|open| open.is_ready(self.free)) {
            return Some(self.free);
        }
        self.open.iter().filter_map(OpenConversation::next_due).min()
    }

    /// Makes every wait end this much sooner.
    pub fn move_up(&mut self, by: Duration) {
        for open in &mut self.open {
            open.start = open.start.earlier_by(by);
            if let Some(progress) = &mut open.progress {
                progress.move_up(by);
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.open.is_empty()
    }

    /// Claims the turn that must be sent at `due`, the time that `next_due` gave. Returns None if no
    /// more turns may start. `read` is called with the number of a conversation that is to begin.
    pub fn next_turn<E>(
        &mut self,
        due: Time,
        read: impl FnOnce(usize) -> Result<Outline, E>,
    ) -> Result<Option<ClaimedTurn>, E> {
        let Some(mut open) = self.take_ready(due) else { return Ok(None) };
        let mut progress = match open.progress.take() {
            Some(progress) => progress,
            None => Progress::new(read(open.number)?, self.plan, due),
        };
        let turn = progress.begin_turn(self.plan, due).expect("a ready conversation has a turn");
        let claimed = ClaimedTurn { conversation: open.number, turn };
        self.open.push_back(OpenConversation { progress: Some(progress), ..open });
        self.in_flight += 1;
        Ok(Some(claimed))
    }

    /// Ends a turn in flight, and returns whether its whole conversation is over.
    pub fn end_turn(&mut self, stream: usize, is_answered: bool, now: Time) -> bool {
        self.in_flight -= 1;
        let latest = self.open.back_mut().and_then(|open| open.progress.as_mut());
        let progress = latest.expect("a turn is in flight");
        let pause = progress.end_turn(stream, is_answered, self.plan, now);
        if !self.plan.runs_subagents_in_parallel() {
            self.free = now + pause;
        }
        if !progress.is_over() {
            return false;
        }
        // One failure should not cut the healthy conversations short.
        let may_stop_early = self.plan.early_stop && !progress.has_failed();
        self.open.pop_back();
        if !self.open_next(now) && may_stop_early {
            self.counters.close(Stage::StoppedEarly);
        }
        true
    }

    fn take_ready(&mut self, due: Time) -> Option<OpenConversation> {
        let first_ready = self.ready_positions(due).next()?;
        if !self.counters.claim_request() {
            return None;
        }
        match self.plan.sampling {
            Sampling::RoundRobin => self.open.remove(first_ready),
            Sampling::Random => {
                let position = self.random_ready_position(due)?;
                self.open.swap_remove_back(position)
            }
        }
    }

    /// The positions in the queue of the conversations that have a turn to send at `due`.
    fn ready_positions(&self, due: Time) -> impl Iterator<Item = usize> {
        (0..self.open.len()).filter(move |&position| self.open[position].is_ready(due))
    }

    fn random_ready_position(&mut self, due: Time) -> Option<usize> {
        // Without think times every conversation is ready, and the first draw will do.
        let position = self.rng.random_range(..self.open.len());
        if self.open[position].is_ready(due) {
            return Some(position);
        }
        let num_ready = self.ready_positions(due).count();
        let draw = self.rng.random_range(..num_ready);
        self.ready_positions(due).nth(draw)
    }

    /// Returns whether there was a conversation to open. An open loop opens none here, as its
    /// conversations come by the timetable.
    fn open_next(&mut self, now: Time) -> bool {
        if self.plan.open_loop.is_some() {
            return false;
        }
        let Some(number) = self.counters.claim_conversation(self.plan) else { return false };
        let start = now + self.plan.wait_before_conversation(number);
        self.open.push_back(OpenConversation { number, start, progress: None });
        true
    }
}
