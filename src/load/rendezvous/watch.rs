//! Following the shards that are still awaited, so that no wait is endless.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use super::notes::{Listing, Point, file_name};
use super::{PULSE_INTERVAL, Rendezvous, Waiter};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::shard::listed;

/// However short the timeout, a shard may miss a few pulses.
const SHORTEST_SILENCE: Duration = Duration::from_secs(5);
const QUIET_WAIT: Duration = Duration::from_secs(2);

pub struct Watch {
    began: Instant,
    last_look: Instant,
    has_spoken: bool,
    /// Each one's latest pulse, and when it was first seen. No other machine's clock is trusted.
    pulses: HashMap<usize, (Vec<u8>, Instant)>,
}

impl Watch {
    pub fn new() -> Self {
        Self {
            began: Instant::now(),
            last_look: Instant::now(),
            has_spoken: false,
            pulses: HashMap::new(),
        }
    }

    pub fn check(
        &mut self,
        meeting: &Rendezvous,
        listing: &Listing,
        awaited: &[usize],
        waiter: &mut dyn Waiter,
    ) -> Result<()> {
        if waiter.gives_up() {
            return Err(Error::system("it was stopped"));
        }
        let (alive, absent): (Vec<usize>, Vec<usize>) =
            awaited.iter().partition(|&&index| listing.has(index, Point::Alive));
        if !absent.is_empty() && self.began.elapsed() > meeting.timeout {
            let (absent, count, timeout) = (listed(&absent), meeting.shard.count, meeting.timeout);
            let out_dir = files::folder_of(&meeting.folder).display();
            let problem = format!("{absent} of {count} did not join {out_dir} within {timeout:?}");
            return Err(Error::system(problem).hint(
                "check that all are started (under Slurm, by srun) and share that folder, or \
                 raise --shard-timeout; then use a new --out-dir",
            ));
        }
        self.mention(awaited, waiter);
        let Some(index) = self.find_silent(meeting, &alive) else { return Ok(()) };
        let limit = longest_silence(meeting);
        Err(Error::system(format!("shard {index} has shown no sign of life for {limit:?}"))
            .hint("its own output may say why; start again with a new --out-dir"))
    }

    /// Says once whom a long wait is for.
    pub fn mention(&mut self, awaited: &[usize], waiter: &mut dyn Waiter) {
        if self.began.elapsed() > QUIET_WAIT && !std::mem::replace(&mut self.has_spoken, true) {
            waiter.note(&format!("Waiting for {}", listed(awaited)));
        }
    }

    /// One whose pulse has stopped, among shards that have joined.
    pub fn find_silent(&mut self, meeting: &Rendezvous, joined: &[usize]) -> Option<usize> {
        if self.last_look.elapsed() < PULSE_INTERVAL {
            return None;
        }
        self.last_look = Instant::now();
        joined.iter().copied().find(|&index| {
            let pulse =
                fs::read(meeting.folder.join(file_name(index, Point::Alive))).unwrap_or_default();
            let (known, since) = self.pulses.entry(index).or_insert((Vec::new(), self.began));
            if *known != pulse {
                (*known, *since) = (pulse, Instant::now());
            }
            since.elapsed() > longest_silence(meeting)
        })
    }
}

fn longest_silence(meeting: &Rendezvous) -> Duration {
    meeting.timeout.max(SHORTEST_SILENCE)
}
