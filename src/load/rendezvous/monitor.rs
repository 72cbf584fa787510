//! Following the shards that are still awaited, so that no wait is endless.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::heartbeat::HEARTBEAT_INTERVAL;
use super::notes::{Barrier, Listing, file_name};
use super::waiter::Waiter;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::shard::listed;

/// However short the timeout, a shard may miss a few heartbeats.
const LEAST_SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// A shorter wait is not mentioned to the user.
const LONG_WAIT: Duration = Duration::from_secs(2);

/// Watches over one wait for other shards.
pub struct WaitMonitor<'a> {
    folder: &'a Path,
    num_shards: usize,
    timeout: Duration,
    began: Instant,
    heartbeats_read_at: Instant,
    has_announced: bool,
    /// Each shard's latest heartbeat, by the shard's index.
    heartbeats: HashMap<usize, SeenHeartbeat>,
}

struct SeenHeartbeat {
    content: Vec<u8>,
    /// When this machine first saw that content. No other machine's clock is trusted.
    first_seen: Instant,
}

impl<'a> WaitMonitor<'a> {
    pub fn new(folder: &'a Path, num_shards: usize, timeout: Duration) -> Self {
        Self {
            folder,
            num_shards,
            timeout,
            began: Instant::now(),
            heartbeats_read_at: Instant::now(),
            has_announced: false,
            heartbeats: HashMap::new(),
        }
    }

    /// Fails if the waiter gives up, or if an awaited shard has not joined in time or has died.
    pub fn check(
        &mut self,
        listing: &Listing,
        awaited: &[usize],
        waiter: &mut dyn Waiter,
    ) -> Result<()> {
        if waiter.gives_up() {
            return Err(Error::system("it was stopped"));
        }
        let (joined, absent): (Vec<usize>, Vec<usize>) =
            awaited.iter().partition(|&&index| listing.has(index, Barrier::Alive));
        if !absent.is_empty() && self.began.elapsed() > self.timeout {
            let problem = format!(
                "{} of {} did not join {} within {:?}",
                listed(&absent),
                self.num_shards,
                files::folder_of(self.folder).display(),
                self.timeout
            );
            return Err(Error::system(problem).hint(
                "check that all are started (under Slurm, by srun) and share that folder, or \
                 raise --shard-timeout; then use a new --out-dir",
            ));
        }
        self.announce_long_wait(awaited, waiter);
        if let Some(index) = self.find_silent(&joined) {
            let limit = self.silence_limit();
            let problem = format!("shard {index} has shown no sign of life for {limit:?}");
            return Err(Error::system(problem)
                .hint("its own output may say why; start again with a new --out-dir"));
        }
        Ok(())
    }

    /// Says once whom a long wait is for.
    pub fn announce_long_wait(&mut self, awaited: &[usize], waiter: &mut dyn Waiter) {
        if !self.has_announced && self.began.elapsed() > LONG_WAIT {
            self.has_announced = true;
            waiter.note(&format!("Waiting for {}", listed(awaited)));
        }
    }

    /// Finds a shard whose heartbeat has stopped, among shards that have joined. It reads their
    /// files at most once in a heartbeat's interval.
    pub fn find_silent(&mut self, joined: &[usize]) -> Option<usize> {
        if self.heartbeats_read_at.elapsed() < HEARTBEAT_INTERVAL {
            return None;
        }
        self.heartbeats_read_at = Instant::now();
        let limit = self.silence_limit();
        joined.iter().copied().find(|&index| self.read_silence(index) > limit)
    }

    /// Reads the shard's heartbeat, and returns how long it has been the same.
    fn read_silence(&mut self, index: usize) -> Duration {
        let path = self.folder.join(file_name(index, Barrier::Alive));
        let content = fs::read(path).unwrap_or_default();
        let before_any_beat = SeenHeartbeat { content: Vec::new(), first_seen: self.began };
        let latest = self.heartbeats.entry(index).or_insert(before_any_beat);
        if latest.content != content {
            *latest = SeenHeartbeat { content, first_seen: Instant::now() };
        }
        latest.first_seen.elapsed()
    }

    fn silence_limit(&self) -> Duration {
        self.timeout.max(LEAST_SILENCE_LIMIT)
    }
}
