//! Waiting for a permit under one of an open loop's limits, which all workers share.

use std::time::Duration;

use tokio::sync::{Mutex, Notify};

use crate::plan::TicketQueue;

/// Another worker can't wake this one, so the first client in the queue polls.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// This worker's clients that wait in one shared queue.
#[derive(Default)]
pub struct Limiter {
    first_in_queue: Mutex<()>,
    freed: Notify,
}

/// A permit is given back when it is dropped.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    queue: &'a TicketQueue,
}

impl Limiter {
    pub async fn acquire<'a>(&'a self, queue: &'a TicketQueue, limit: usize) -> Permit<'a> {
        let ticket = queue.join();
        let _first = self.first_in_queue.lock().await;
        while !queue.admits(ticket, limit) {
            let _ = tokio::time::timeout(POLL_INTERVAL, self.freed.notified()).await;
        }
        Permit { limiter: self, queue }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.queue.leave();
        self.limiter.freed.notify_one();
    }
}
