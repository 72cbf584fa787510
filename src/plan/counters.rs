//! The three numbers that all clients of a run share, whichever process they are in.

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
        [Open, CountReached, StoppedEarly, Draining, Cancelled]
            [usize::from(self.stage.load(SeqCst))]
    }

    pub fn advance_to(&self, stage: Stage) {
        self.stage.fetch_max(stage as u8, SeqCst);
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
            self.advance_to(Stage::CountReached);
        }
        left.is_ok()
    }

    pub(super) fn claim_conversation(&self, plan: &Plan) -> Option<usize> {
        Some(self.next_conversation.fetch_add(1, SeqCst)).filter(|&index| index < plan.supply())
    }
}
