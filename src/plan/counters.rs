//! The few numbers that all clients of a run share, whichever process they are in.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::time::Duration;

use super::phase::Plan;
use super::route::ReplicaLoads;

/// How far a phase is from its end. The stage only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Turns may start.
    Open,
    /// No further turn starts, because the last of the requested ones has started.
    CountReached,
    /// No further turn starts, because a finished conversation could not be replaced.
    StoppedEarly,
    /// No further turn starts, because the duration is over.
    TimeUp,
    /// Neither a turn nor a retry starts.
    Draining,
    /// Requests in flight are given up.
    Cancelled,
}

/// Every stage, at the index that `stage as u8` gives.
const STAGES: [Stage; 6] = [
    Stage::Open,
    Stage::CountReached,
    Stage::StoppedEarly,
    Stage::TimeUp,
    Stage::Draining,
    Stage::Cancelled,
];

/// The shared numbers. They are all atomics, so that they can live in memory that processes share.
#[derive(Default)]
#[repr(C)]
pub struct Counters {
    next_conversation: AtomicUsize,
    requests_left: AtomicU64,
    stage: AtomicU8,
    skipped_ns: AtomicU64,
    /// The line for an open loop's limit on requests in flight.
    pub in_flight: TicketQueue,
    /// The line for an open loop's limit on open conversations.
    pub open: TicketQueue,
    pub replicas: ReplicaLoads,
}

/// A ticket semaphore, which gives out a limited number of places first come, first served.
#[derive(Default)]
#[repr(C)]
pub struct TicketQueue {
    tickets_issued: AtomicUsize,
    places_released: AtomicUsize,
}

impl TicketQueue {
    /// Joins the end of the line, and returns a ticket.
    pub fn join(&self) -> usize {
        self.tickets_issued.fetch_add(1, SeqCst)
    }

    /// Whether the ticket's holder has one of the places yet.
    pub fn admits(&self, ticket: usize, places: usize) -> bool {
        ticket < self.places_released.load(SeqCst) + places
    }

    /// Gives up a place, which admits the next ticket.
    pub fn leave(&self) {
        self.places_released.fetch_add(1, SeqCst);
    }
}

impl Counters {
    /// Sets the counters for a new phase. No client may be running.
    pub fn begin(&self, plan: &Plan) {
        self.next_conversation.store(plan.initial_conversations(), SeqCst);
        self.requests_left.store(plan.max_requests.unwrap_or(u64::MAX), SeqCst);
        self.stage.store(Stage::Open as u8, SeqCst);
    }

    /// The time that has been taken out of every wait, because the whole run was idle.
    pub fn skipped(&self) -> Duration {
        Duration::from_nanos(self.skipped_ns.load(SeqCst))
    }

    pub fn set_skipped(&self, skipped: Duration) {
        self.skipped_ns.store(skipped.as_nanos() as u64, SeqCst);
    }

    pub fn stage(&self) -> Stage {
        STAGES[usize::from(self.stage.load(SeqCst))]
    }

    /// Moves to this stage, unless the phase is already further on.
    pub fn advance_to(&self, stage: Stage) {
        self.stage.fetch_max(stage as u8, SeqCst);
    }

    /// Moves an open phase to `CountReached`, `StoppedEarly` or `TimeUp`. Only the first call has
    /// an effect, so the stage keeps the first reason why turns stopped starting.
    pub fn close(&self, stage: Stage) {
        let _ = self.stage.compare_exchange(Stage::Open as u8, stage as u8, SeqCst, SeqCst);
    }

    /// Whether a finished conversation has gone without a replacement.
    pub fn input_ran_out(&self, plan: &Plan) -> bool {
        self.next_conversation.load(SeqCst) > plan.available_conversations()
    }

    /// Claims the right to send one turn. A client that gets it must use it, which is what keeps
    /// `-n` exact.
    pub(super) fn claim_request(&self) -> bool {
        if self.stage() != Stage::Open {
            return false;
        }
        let claim = self.requests_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
        let Ok(left_before) = claim else { return false };
        if left_before == 1 {
            self.close(Stage::CountReached);
        }
        true
    }

    /// Claims the number of the next unused conversation, if there is one.
    pub(super) fn claim_conversation(&self, plan: &Plan) -> Option<usize> {
        let number = self.next_conversation.fetch_add(1, SeqCst);
        if number < plan.available_conversations() { Some(number) } else { None }
    }
}
