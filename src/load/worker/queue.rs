//! Waiting for a place under an open loop's limit, which all workers share.

use std::time::Duration;

use tokio::sync::{Mutex, Notify};

use crate::plan::Line;

/// Another worker can't wake this one, so the head of the queue looks.
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// This worker's part of a line.
#[derive(Default)]
pub struct Queue {
    head: Mutex<()>,
    freed: Notify,
}

/// Given up when it is dropped.
pub struct Place<'a> {
    queue: &'a Queue,
    line: &'a Line,
}

impl Queue {
    pub async fn enter<'a>(&'a self, line: &'a Line, places: usize) -> Place<'a> {
        let ticket = line.join();
        let _head = self.head.lock().await;
        while !line.admits(ticket, places) {
            let _ = tokio::time::timeout(POLL_INTERVAL, self.freed.notified()).await;
        }
        Place { queue: self, line }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.line.leave();
        self.queue.freed.notify_one();
    }
}
