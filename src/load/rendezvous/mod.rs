//! How shards agree and start together, with nothing between them but a shared folder.
//!
//! Each point of a run is a barrier: a shard posts a note when it reaches the point, and waits for
//! everyone else's. A note is written once and found by listing the folder, which network file
//! systems keep fresh. Since every shard reads the same notes, all work out the same times and none
//! has to lead.

mod heartbeat;
mod monitor;
mod notes;
mod waiter;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{io, thread};

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

pub use notes::Barrier;
pub use waiter::Waiter;

use heartbeat::Heartbeat;
use monitor::WaitMonitor;
use notes::{Listing, ShardNote, file_name};

use crate::base::clock::{Time, WallClock};
use crate::base::error::{Error, Result};
use crate::base::files::{self, cannot_read, cannot_write};
use crate::base::net::this_host;
use crate::base::shard::Shard;
use crate::records::{Fingerprint, RENDEZVOUS_FOLDER, RunFolder, ShardInfo, shard_folder};

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// With clocks further apart than this, the shards' records would not make one timeline.
const MOST_CLOCK_ERROR_MS: f64 = 1000.0;
const RESTART_HINT: &str =
    "start each shard from 0 up exactly once, with the same flags and a new --out-dir";

pub struct Rendezvous {
    folder: PathBuf,
    timeout: Duration,
    info: Mutex<ShardInfo>,
    pub shard: Shard,
    _heartbeat: Heartbeat,
}

impl Rendezvous {
    /// Claims the shard's index, and starts its heartbeat.
    pub fn join(out_dir: &Path, shard: Shard, timeout: Duration) -> Result<Self> {
        let folder = out_dir.join(RENDEZVOUS_FOLDER);
        let host = this_host();
        if RunFolder::has_own_results(out_dir) {
            let problem = format!("--out-dir: {} already holds a run", out_dir.display());
            return Err(Error::usage(problem).hint(RESTART_HINT));
        }
        RunFolder::make(Some(&folder), None)?;

        let heartbeat_file = folder.join(file_name(shard.index, Barrier::Alive));
        if let Err(error) = File::create_new(&heartbeat_file) {
            if error.kind() != io::ErrorKind::AlreadyExists {
                return Err(cannot_write(&heartbeat_file, &error));
            }
            post_doubled(&folder, shard, host);
            let problem = format!(
                "shard {} of {} is taken: it was started twice, or the folder is an earlier run's",
                shard.index,
                files::folder_of(&folder).display()
            );
            return Err(Error::usage(problem).hint(RESTART_HINT));
        }
        RunFolder::make(Some(&shard_folder(out_dir, shard)), None)?;

        let info = ShardInfo { shard, run_id: String::new(), host, clock_behind_ms: 0.0 };
        let heartbeat = Heartbeat::start(heartbeat_file);
        Ok(Self { folder, timeout, info: Mutex::new(info), shard, _heartbeat: heartbeat })
    }

    pub fn info(&self) -> ShardInfo {
        self.lock_info().clone()
    }

    fn lock_info(&self) -> MutexGuard<'_, ShardInfo> {
        self.info.lock().expect("no holder panics")
    }

    /// Waits until all shards have shown the same settings. Returns a number that is the same in
    /// every shard, and new in every run.
    pub fn agree(&self, fingerprint: Fingerprint, waiter: &mut dyn Waiter) -> Result<u64> {
        let note = ShardNote { fingerprint: Some(fingerprint.clone()), ..ShardNote::default() };
        self.post(Barrier::Planned, note)?;
        let notes = self.wait_for_all(Barrier::Planned, Some(&fingerprint), waiter)?;
        let salt = xxh3_64(serde_json::json!(notes).to_string().as_bytes());
        self.lock_info().run_id = format!("{salt:016x}");
        Ok(salt)
    }

    /// Waits until all shards have reached the point. Returns the time at which the last one did.
    pub fn meet(&self, point: Barrier, waiter: &mut dyn Waiter) -> Result<Time> {
        self.post(point, ShardNote::default())?;
        let notes = self.wait_for_all(point, None, waiter)?;
        let latest_ns = notes.values().map(|note| note.unix_ns).max().unwrap_or(0);
        Ok(WallClock::now().time_of(latest_ns))
    }

    /// Says that this shard's load is over. No other shard has to hear of it, so it can't fail.
    pub fn finish(&self) {
        let _ = self.post(Barrier::Done, ShardNote::default());
    }

    /// Finishes, and waits until no other shard is sending, however each has ended.
    pub fn wait_until_all_done(&self, waiter: &mut dyn Waiter) {
        self.finish();
        let mut sending: Vec<usize> =
            (0..self.shard.count).filter(|&index| index != self.shard.index).collect();
        let mut monitor = self.monitor();
        while !waiter.gives_up() {
            let Ok(listing) = Listing::of(&self.folder) else { return };
            let silent = monitor.find_silent(&sending);
            sending.retain(|&index| {
                let has_ended =
                    listing.has(index, Barrier::Done) || listing.has(index, Barrier::Quit);
                !has_ended && silent != Some(index)
            });
            if sending.is_empty() {
                return;
            }
            monitor.announce_long_wait(&sending, waiter);
            self.sleep_between_polls();
        }
    }

    /// Tells the others that this shard has given up, which spares them their wait.
    pub fn quit(&self, reason: &str) {
        let _ =
            self.post(Barrier::Quit, ShardNote { reason: reason.into(), ..ShardNote::default() });
    }

    /// Adds the time and this machine's name to the note, and writes it.
    fn post(&self, point: Barrier, note: ShardNote) -> Result<()> {
        let note = ShardNote { unix_ns: now_ns(), host: self.info().host, ..note };
        files::replace_with_json(&self.folder.join(file_name(self.shard.index, point)), &note)
    }

    fn read(&self, index: usize, point: Barrier) -> Result<ShardNote> {
        let path = self.folder.join(file_name(index, point));
        let json = fs::read(&path).map_err(|error| cannot_read(&path, &error))?;
        serde_json::from_slice(&json).map_err(|error| {
            Error::system(format!("{} is damaged: {error}", path.display())).hint(RESTART_HINT)
        })
    }

    /// Waits for every shard's note of this point, and returns the notes by index. If `fingerprint`
    /// is given, the notes must have the same one.
    fn wait_for_all(
        &self,
        point: Barrier,
        fingerprint: Option<&Fingerprint>,
        waiter: &mut dyn Waiter,
    ) -> Result<BTreeMap<usize, ShardNote>> {
        let mut notes = BTreeMap::new();
        let mut monitor = self.monitor();
        loop {
            let listing = Listing::of(&self.folder)?;
            // A shard beyond this one's count is read too, and its settings are found to differ.
            for index in listing.shards_at(point) {
                if notes.contains_key(&index) {
                    continue;
                }
                let note = self.read(index, point)?;
                if let Some(fingerprint) = fingerprint {
                    self.check_settings(index, &note, fingerprint)?;
                }
                self.check_clock(index, &note)?;
                notes.insert(index, note);
            }
            // Later on, a second shard of one index can't be told from someone who starts the same
            // run again by mistake.
            if point == Barrier::Planned {
                self.check_none_doubled(&listing)?;
            }
            self.check_none_quit(&listing)?;

            let awaited: Vec<usize> =
                (0..self.shard.count).filter(|index| !notes.contains_key(index)).collect();
            if awaited.is_empty() {
                return Ok(notes);
            }
            monitor.check(&listing, &awaited, waiter)?;
            self.sleep_between_polls();
        }
    }

    fn monitor(&self) -> WaitMonitor<'_> {
        WaitMonitor::new(&self.folder, self.shard.count, self.timeout)
    }

    /// Sleeps a millisecond longer for each shard, up to a limit, since all list the one folder.
    fn sleep_between_polls(&self) {
        let extra = Duration::from_millis(self.shard.count.min(200) as u64);
        thread::sleep(POLL_INTERVAL + extra);
    }

    fn check_settings(&self, index: usize, note: &ShardNote, own: &Fingerprint) -> Result<()> {
        if let Some(theirs) = &note.fingerprint
            && let Some(differing) = own.differences(theirs)
        {
            let problem = format!(
                "shard {} and shard {index} on {} differ in {differing}",
                self.shard.index, note.host
            );
            return Err(Error::usage(problem).hint(RESTART_HINT));
        }
        Ok(())
    }

    /// Records how far this machine's clock is behind the note's, and fails if that is too far. A
    /// note from the future is the only proof of a clock's error that needs no round trip.
    fn check_clock(&self, index: usize, note: &ShardNote) -> Result<()> {
        let behind_ms = note.unix_ns.saturating_sub(now_ns()) as f64 / 1e6;
        let mut info = self.lock_info();
        info.clock_behind_ms = info.clock_behind_ms.max(behind_ms);
        if behind_ms > MOST_CLOCK_ERROR_MS {
            let problem = format!(
                "the clock of shard {index} on {} is {:.1} s or more ahead of shard {}'s",
                note.host,
                behind_ms / 1e3,
                self.shard.index
            );
            let hint = "synchronise the machines' clocks, as with chrony";
            return Err(Error::system(problem).hint(hint));
        }
        Ok(())
    }

    fn check_none_doubled(&self, listing: &Listing) -> Result<()> {
        let Some(index) = listing.shards_at(Barrier::Doubled).next() else { return Ok(()) };
        let host = self.read(index, Barrier::Doubled)?.host;
        let problem = format!("shard {index} was started twice, the second time on {host}");
        Err(Error::usage(problem).hint(RESTART_HINT))
    }

    fn check_none_quit(&self, listing: &Listing) -> Result<()> {
        let Some(index) = listing.shards_at(Barrier::Quit).next() else { return Ok(()) };
        let ShardNote { host, reason, .. } = self.read(index, Barrier::Quit)?;
        Err(Error::system(format!("shard {index} on {host} gave up: {reason}")).hint(RESTART_HINT))
    }
}

fn now_ns() -> i64 {
    Timestamp::now().as_nanosecond() as i64
}

/// Tells the others that this shard's index was taken, if they are still waiting for the index
/// that it should have had.
fn post_doubled(folder: &Path, shard: Shard, host: String) {
    let Ok(listing) = Listing::of(folder) else { return };
    let all_have_joined = (0..shard.count).all(|index| listing.has(index, Barrier::Alive));
    if !all_have_joined {
        let path = folder.join(file_name(shard.index, Barrier::Doubled));
        let _ = files::replace_with_json(&path, &ShardNote { host, ..ShardNote::default() });
    }
}
