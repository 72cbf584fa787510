//! One replica's slots and cache, and the line in which requests wait for them.

use std::cell::RefCell;

use tokio::sync::{Mutex, Notify, Semaphore, SemaphorePermit};

use super::cache::{Allocation, PrefixCache, TierHits};
use super::config::SimConfig;

pub struct SimReplica {
    pub cache: RefCell<PrefixCache>,
    slots: Semaphore,
    /// The request at the head of the line holds this, so that none overtakes it.
    head_of_line: Mutex<()>,
    room_freed: Notify,
}

/// A running request's slot and blocks. Dropping it frees them, as when a client hangs up.
pub struct Admission<'a> {
    pub has_waited: bool,
    replica: &'a SimReplica,
    allocation: Allocation,
    _slot: SemaphorePermit<'a>,
}

impl SimReplica {
    pub fn new(config: &SimConfig) -> Self {
        Self {
            cache: RefCell::new(PrefixCache::new(config)),
            slots: Semaphore::new(config.slots.min(Semaphore::MAX_PERMITS)),
            head_of_line: Mutex::new(()),
            room_freed: Notify::new(),
        }
    }

    /// Waits for a slot, and for room in the cache.
    pub async fn admit(&self, prompt: &[u32], salt: u64) -> Admission<'_> {
        let mut has_waited =
            self.slots.available_permits() == 0 || self.head_of_line.try_lock().is_err();
        let _head = self.head_of_line.lock().await;
        let slot = self.slots.acquire().await.expect("the semaphore is never closed");
        loop {
            if let Some(allocation) = self.cache.borrow_mut().admit(prompt, salt) {
                return Admission { has_waited, replica: self, allocation, _slot: slot };
            }
            has_waited = true;
            self.room_freed.notified().await;
        }
    }
}

impl Admission<'_> {
    pub fn hits(&self) -> TierHits {
        self.allocation.hits
    }

    pub fn mark_computed(&self, prompt: &[u32]) {
        self.replica.cache.borrow_mut().mark_computed(&self.allocation, prompt);
    }

    pub fn grow(&mut self, tokens: usize) {
        self.replica.cache.borrow_mut().grow(&mut self.allocation, tokens);
    }

    pub fn add_answer(&mut self, tokens: &[u32]) {
        self.replica.cache.borrow_mut().add_answer(&mut self.allocation, tokens);
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        self.replica.cache.borrow_mut().release(&self.allocation);
        self.replica.room_freed.notify_one();
    }
}
