//! The few numbers that all clients of a run share, whichever process they are in.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use super::Plan;

/// How far a phase is from its end. It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Open,
    /// No further turn starts; the last of the requested ones has.
    CountReached,
    /// No further turn starts; a finished conversation could not be replaced.
    StoppedEarly,
    /// No further turn starts; the duration is over.
    TimeUp,
    /// No retry starts either.
    Draining,
    /// Requests in flight are given up.
    Cancelled,
}

/// Holds nothing but atomics, so that it can live in memory shared between processes.
#[derive(Default)]
#[repr(C)]
pub struct Counters {
    next_conversation: AtomicUsize,
    requests_left: AtomicU64,
    stage: AtomicU8,
    /// For an open loop's limits.
    pub in_flight: Line,
    pub open: Line,
}

/// Places that are given out first come, first served.
#[derive(Default)]
#[repr(C)]
pub struct Line {
    joined: AtomicUsize,
    left: AtomicUsize,
}

impl Line {
    /// Returns a ticket.
    pub fn join(&self) -> usize {
        self.joined.fetch_add(1, SeqCst)
    }

    pub fn admits(&self, ticket: usize, places: usize) -> bool {
        ticket < self.left.load(SeqCst) + places
    }

    pub fn leave(&self) {
        self.left.fetch_add(1, SeqCst);
    }
}

impl Counters {
    /// Call while no client runs.
    pub fn begin(&self, plan: &Plan) {
        self.next_conversation.store(plan.num_dealt(), SeqCst);
        self.requests_left.store(plan.max_requests.unwrap_or(u64::MAX), SeqCst);
        self.stage.store(Stage::Open as u8, SeqCst);
    }

    pub fn stage(&self) -> Stage {
        use Stage::*;
        [Open, CountReached, StoppedEarly, TimeUp, Draining, Cancelled]
            [usize::from(self.stage.load(SeqCst))]
    }

    pub fn advance_to(&self, stage: Stage) {
        self.stage.fetch_max(stage as u8, SeqCst);
    }

    /// For the three ways in which turns stop starting. The first is the one that is kept.
    pub fn close(&self, stage: Stage) {
        let _ = self.stage.compare_exchange(Stage::Open as u8, stage as u8, SeqCst, SeqCst);
    }

    /// Whether a finished conversation has gone without a replacement.
    pub fn ran_dry(&self, plan: &Plan) -> bool {
        self.next_conversation.load(SeqCst) > plan.supply()
    }

    /// The right to send one turn. Whoever gets it must use it, which is what keeps `-n` exact.
    pub(super) fn claim_request(&self) -> bool {
        if self.stage() != Stage::Open {
            return false;
        }
        let left = self.requests_left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1));
        if left == Ok(1) {
            self.close(Stage::CountReached);
        }
        left.is_ok()
    }

    pub(super) fn claim_conversation(&self, plan: &Plan) -> Option<usize> {
        Some(self.next_conversation.fetch_add(1, SeqCst)).filter(|&index| index < plan.supply())
    }
}
