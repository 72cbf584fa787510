//! How shards agree and start together, with nothing between them but a shared folder.
//!
//! A shard posts a note at each point that it reaches, and waits for everyone else's. A note is
//! written once and found by listing the folder, which network file systems keep fresh. Since every
//! shard reads the same notes, all work out the same times and none has to lead.

mod notes;
mod watch;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{RecvTimeoutError, Sender};
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

pub use notes::Point;
use notes::{Listing, Note, file_name};
use watch::Watch;

use crate::base::clock::{Time, WallClock};
use crate::base::error::{Error, Result};
use crate::base::files::{self, cannot_read, cannot_write};
use crate::base::seed::unique_number;
use crate::base::shard::Shard;
use crate::records::{Fingerprint, MEETING_FOLDER, RunFolder, ShardInfo, shard_folder};

const POLL_INTERVAL: Duration = Duration::from_millis(25);
const PULSE_INTERVAL: Duration = Duration::from_secs(1);
/// Beyond this, the shards' records would not make one timeline.
const MOST_CLOCK_ERROR_MS: f64 = 1000.0;
const NEW_FOLDER: &str =
    "start each shard from 0 up exactly once, with the same flags and a new --out-dir";

/// Someone who sits through a wait.
pub trait Waiter {
    fn note(&mut self, text: &str);
    fn gives_up(&self) -> bool {
        false
    }
}

pub struct Rendezvous {
    folder: PathBuf,
    timeout: Duration,
    info: Mutex<ShardInfo>,
    pub shard: Shard,
    /// Closing it stops the pulse.
    _alive: Sender<()>,
}

impl Rendezvous {
    /// Claims the shard's index.
    pub fn join(out_dir: &Path, shard: Shard, timeout: Duration) -> Result<Self> {
        let folder = out_dir.join(MEETING_FOLDER);
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        if RunFolder::has_own_results(out_dir) {
            return Err(Error::usage(format!(
                "--out-dir: {} already holds a run",
                out_dir.display()
            ))
            .hint(NEW_FOLDER));
        }
        RunFolder::make(Some(&folder), None)?;
        let pulse = folder.join(file_name(shard.index, Point::Alive));
        match File::create_new(&pulse) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(doubled(&folder, shard, host));
            }
            Err(error) => return Err(cannot_write(&pulse, &error)),
            Ok(_) => RunFolder::make(Some(&shard_folder(out_dir, shard)), None)?,
        };
        let (_alive, closed) = crossbeam_channel::bounded(0);
        thread::spawn(move || {
            while closed.recv_timeout(PULSE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let _ = fs::write(&pulse, unique_number().to_string());
            }
        });
        let info = ShardInfo { shard, run_id: String::new(), host, clock_behind_ms: 0.0 };
        Ok(Self { folder, timeout, info: info.into(), shard, _alive })
    }

    pub fn info(&self) -> ShardInfo {
        self.info.lock().expect("no holder panics").clone()
    }

    /// Returns a number that is the same in every shard, and new in every run.
    pub fn agree(&self, terms: Fingerprint, waiter: &mut dyn Waiter) -> Result<u64> {
        self.post(Point::Planned, Note { terms: Some(terms.clone()), ..Note::default() })?;
        let notes = self.wait(Point::Planned, Some(&terms), waiter)?;
        let salt = xxh3_64(serde_json::json!(notes).to_string().as_bytes());
        self.info.lock().expect("no holder panics").run_id = format!("{salt:016x}");
        Ok(salt)
    }

    /// Returns when the last shard got here.
    pub fn meet(&self, point: Point, waiter: &mut dyn Waiter) -> Result<Time> {
        self.post(point, Note::default())?;
        let last =
            self.wait(point, None, waiter)?.values().map(|note| note.unix_ns).max().unwrap_or(0);
        Ok(WallClock::now().time_of(last))
    }

    /// Says that this shard's load is over. No other has to hear of it.
    pub fn finish(&self) {
        let _ = self.post(Point::Done, Note::default());
    }

    /// Finishes, and waits until no other shard is sending, however each has ended.
    pub fn outlast(&self, waiter: &mut dyn Waiter) {
        self.finish();
        let mut sending =
            Vec::from_iter((0..self.shard.count).filter(|&index| index != self.shard.index));
        let mut watch = Watch::new();
        while !waiter.gives_up()
            && let Ok(listing) = Listing::of(&self.folder)
        {
            let silent = watch.find_silent(self, &sending);
            sending.retain(|&index| {
                !(listing.has(index, Point::Done)
                    || listing.has(index, Point::Quit)
                    || silent == Some(index))
            });
            if sending.is_empty() {
                return;
            }
            watch.mention(&sending, waiter);
            self.pause();
        }
    }

    /// Spares the others their wait.
    pub fn quit(&self, reason: &str) {
        let _ = self.post(Point::Quit, Note { reason: reason.into(), ..Note::default() });
    }

    fn post(&self, point: Point, note: Note) -> Result<()> {
        let note = Note { unix_ns: now_ns(), host: self.info().host, ..note };
        files::replace_with_json(&self.folder.join(file_name(self.shard.index, point)), &note)
    }

    fn read(&self, index: usize, point: Point) -> Result<Note> {
        let path = self.folder.join(file_name(index, point));
        let json = fs::read(&path).map_err(|error| cannot_read(&path, &error))?;
        serde_json::from_slice(&json).map_err(|error| {
            Error::system(format!("{} is damaged: {error}", path.display())).hint(NEW_FOLDER)
        })
    }

    fn wait(
        &self,
        point: Point,
        terms: Option<&Fingerprint>,
        waiter: &mut dyn Waiter,
    ) -> Result<BTreeMap<usize, Note>> {
        let (mut notes, mut watch) = (BTreeMap::new(), Watch::new());
        loop {
            let listing = Listing::of(&self.folder)?;
            // Also those beyond the count, whose terms then differ.
            for index in listing.posters(point) {
                if let Entry::Vacant(place) = notes.entry(index) {
                    self.check(index, place.insert(self.read(index, point)?), terms)?;
                }
            }
            self.check_none_left(&listing, point)?;
            let awaited =
                Vec::from_iter((0..self.shard.count).filter(|index| !notes.contains_key(index)));
            if awaited.is_empty() {
                return Ok(notes);
            }
            watch.check(self, &listing, &awaited, waiter)?;
            self.pause();
        }
    }

    fn pause(&self) {
        thread::sleep(POLL_INTERVAL + Duration::from_millis(self.shard.count.min(200) as u64));
    }

    fn check(&self, index: usize, note: &Note, terms: Option<&Fingerprint>) -> Result<()> {
        let (own, other) = (self.shard.index, format!("shard {index} on {}", note.host));
        if let Some(differing) =
            terms.zip(note.terms.as_ref()).and_then(|(own, theirs)| own.differences(theirs))
        {
            return Err(Error::usage(format!("shard {own} and {other} differ in {differing}"))
                .hint(NEW_FOLDER));
        }
        // A note from the future is the only proof of a clock's error that needs no round trip.
        let behind_ms = note.unix_ns.saturating_sub(now_ns()) as f64 / 1e6;
        let mut info = self.info.lock().expect("no holder panics");
        info.clock_behind_ms = info.clock_behind_ms.max(behind_ms);
        if behind_ms > MOST_CLOCK_ERROR_MS {
            return Err(Error::system(format!(
                "the clock of {other} is {:.1} s or more ahead of shard {own}'s",
                behind_ms / 1e3
            ))
            .hint("synchronise the machines' clocks, as with chrony"));
        }
        Ok(())
    }

    fn check_none_left(&self, listing: &Listing, point: Point) -> Result<()> {
        // Later on, a double can't be told from someone who starts the same run again by mistake.
        if let Some(index) =
            listing.posters(Point::Doubled).next().filter(|_| point == Point::Planned)
        {
            let host = self.read(index, Point::Doubled)?.host;
            return Err(Error::usage(format!(
                "shard {index} was started twice, the second time on {host}"
            ))
            .hint(NEW_FOLDER));
        }
        let Some(index) = listing.posters(Point::Quit).next() else { return Ok(()) };
        let Note { host, reason, .. } = self.read(index, Point::Quit)?;
        Err(Error::system(format!("shard {index} on {host} gave up: {reason}")).hint(NEW_FOLDER))
    }
}

fn now_ns() -> i64 {
    Timestamp::now().as_nanosecond() as i64
}

/// Tells the others too, if they are still waiting for the index that this shard should have had.
fn doubled(folder: &Path, shard: Shard, host: String) -> Error {
    if Listing::of(folder)
        .is_ok_and(|listing| !(0..shard.count).all(|index| listing.has(index, Point::Alive)))
    {
        let _ = files::replace_with_json(
            &folder.join(file_name(shard.index, Point::Doubled)),
            &Note { host, ..Note::default() },
        );
    }
    Error::usage(format!(
        "shard {} of {} is taken: it was started twice, or the folder is an earlier run's",
        shard.index,
        files::folder_of(folder).display()
    ))
    .hint(NEW_FOLDER)
}
