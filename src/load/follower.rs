//! Showing a run to those who watch it, without letting them hold it up.
//!
//! The run has a thread of its own, and only saves. Observers run on the caller's thread, and read
//! the saved files at their own pace. So a slow callback or a full pipe misses nothing, delays
//! nothing, and needs no queue in memory.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::server_watch::Trouble;
use crate::base::cancel::CancelToken;
use crate::base::clock::Time;
use crate::plan::Plan;
use crate::records::{LineReader, Phase, Record, RunWriter, SavedAnswer};
use crate::transport::Secrets;

const TICK: Duration = Duration::from_millis(50);
/// Once a cancelled run is saved, observers that are behind get this long to catch up.
const CATCH_UP_TIME: Duration = Duration::from_secs(1);

/// Follows a run without any say in it.
pub trait Observer {
    fn phase_began(&mut self, _phase: &PhasePlan) {}

    fn attempt_ended(&mut self, record: &Record, answer: &SavedAnswer);

    fn phase_ended(&mut self, _at: Time) {}

    /// This is called with None once the trouble is over.
    fn trouble_changed(&mut self, _trouble: Option<Trouble>) {}

    fn audit_progressed(&mut self, _done: u64, _total: u64) {}

    /// This comes before each tick. The count is up to a tenth of a second old.
    fn in_flight_counted(&mut self, _count: usize) {}

    /// This is called several times a second, even when nothing happens.
    fn tick(&mut self) {}

    fn note(&mut self, _message: &str) {}
}

pub struct PhasePlan {
    pub phase: Phase,
    /// The records' times count from here.
    pub origin: Time,
    pub began: Time,
    /// The number is unknown where it depends on the server's speed.
    pub expected_requests: Option<u64>,
    pub plan: Plan,
}

enum News {
    PhaseBegan(Box<PhasePlan>),
    PhaseEnded(Time),
    TroubleChanged(Option<Trouble>),
    AuditProgressed { done: u64, total: u64 },
    Note(String),
}

struct Announcement {
    /// Observers see the records before this offset first.
    records_end: u64,
    news: News,
}

/// Tells observers what the files don't. It never waits.
pub struct Announcer<'a> {
    writer: &'a RunWriter,
    sender: Sender<Announcement>,
    /// This changes too often to be queued for a slow observer.
    in_flight: &'a AtomicUsize,
}

impl Announcer<'_> {
    pub(super) fn phase_began(&self, phase: PhasePlan) {
        self.send(News::PhaseBegan(Box::new(phase)));
    }

    pub(super) fn phase_ended(&self) {
        self.send(News::PhaseEnded(Time::now()));
    }

    pub(super) fn trouble_changed(&self, trouble: Option<Trouble>) {
        self.send(News::TroubleChanged(trouble));
    }

    pub(super) fn set_in_flight(&self, count: usize) {
        self.in_flight.store(count, Relaxed);
    }

    pub fn audit_progressed(&self, done: u64, total: u64) {
        self.send(News::AuditProgressed { done, total });
    }

    pub(super) fn note(&self, message: &str) {
        self.send(News::Note(message.to_owned()));
    }

    fn send(&self, news: News) {
        let _ = self.sender.send(Announcement { records_end: self.writer.records.end(), news });
    }
}

/// Calls `run` on a thread of its own, and shows the observers what it saves in `writer`.
pub fn follow<T: Send>(
    secrets: &Secrets,
    writer: &RunWriter,
    cancel: &CancelToken,
    observers: Vec<&mut dyn Observer>,
    run: impl FnOnce(&Announcer) -> T + Send,
) -> T {
    let (sender, announcements) = crossbeam_channel::unbounded();
    let in_flight = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let running = scope.spawn(move || run(&Announcer { writer, sender, in_flight }));
        let mut follower = Follower {
            secrets,
            writer,
            cancel,
            observers,
            in_flight,
            records: writer.records.lines_from(0),
            answers: writer.unaudited.answers.lines_from(0),
            is_run_over: &|| running.is_finished(),
            give_up_at: None,
            last_tick: Instant::now(),
        };
        follower.follow(&announcements);
        drop(follower);
        running.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

struct Follower<'a, 'o> {
    secrets: &'a Secrets,
    writer: &'a RunWriter,
    cancel: &'a CancelToken,
    observers: Vec<&'o mut dyn Observer>,
    in_flight: &'a AtomicUsize,
    records: LineReader<'a>,
    answers: LineReader<'a>,
    is_run_over: &'a dyn Fn() -> bool,
    give_up_at: Option<Instant>,
    last_tick: Instant,
}

impl Follower<'_, '_> {
    fn follow(&mut self, announcements: &Receiver<Announcement>) {
        loop {
            // This is taken first, so that no record is shown before news that preceded it.
            let records_end = self.writer.records.end();
            match announcements.recv_timeout(TICK) {
                Ok(announcement) => {
                    self.show_records(announcement.records_end);
                    self.show_news(&announcement.news);
                }
                Err(RecvTimeoutError::Timeout) => self.show_records(records_end),
                // The end of each phase is announced, so no record is left to show.
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.tick_if_due();
        }
    }

    fn show_records(&mut self, end: u64) {
        while self.records.offset() < end && !self.has_given_up() {
            // If the files can't be read back, the audit meets the same fault and reports it.
            let (Ok(Some(record)), Ok(Some(mut answer))) =
                (self.records.read::<Record>(), self.answers.read::<SavedAnswer>())
            else {
                return;
            };
            answer.reveal(self.secrets);
            for observer in &mut self.observers {
                observer.attempt_ended(&record, &answer);
            }
            self.tick_if_due();
        }
    }

    fn show_news(&mut self, news: &News) {
        if self.has_given_up() {
            return;
        }
        for observer in &mut self.observers {
            match news {
                News::PhaseBegan(phase) => observer.phase_began(phase),
                News::PhaseEnded(at) => observer.phase_ended(*at),
                News::TroubleChanged(trouble) => observer.trouble_changed(*trouble),
                News::AuditProgressed { done, total } => observer.audit_progressed(*done, *total),
                News::Note(message) => observer.note(message),
            }
        }
    }

    fn tick_if_due(&mut self) {
        if self.last_tick.elapsed() >= TICK {
            self.last_tick = Instant::now();
            for observer in &mut self.observers {
                observer.in_flight_counted(self.in_flight.load(Relaxed));
                observer.tick();
            }
        }
    }

    /// Whoever cancels a run does not want to wait for a backlog.
    fn has_given_up(&mut self) -> bool {
        if self.give_up_at.is_none() && self.cancel.is_cancelled() && (self.is_run_over)() {
            self.give_up_at = Some(Instant::now() + CATCH_UP_TIME);
        }
        self.give_up_at.is_some_and(|deadline| Instant::now() > deadline)
    }
}

impl Drop for Follower<'_, '_> {
    /// An observer's panic reaches the caller only once the run's thread has ended.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.cancel.cancel();
            self.cancel.cancel();
        }
    }
}
