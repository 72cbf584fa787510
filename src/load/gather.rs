//! The coordinator's loop during a phase: take in reports, save them, and stop when it must.

use std::time::{Duration, Instant};

use crossbeam_channel::select;

use super::error_rate::ErrorRate;
use super::pool::{Event, Pool};
use super::rendezvous::Point;
use super::scraping::Scraping;
use super::{Attendant, Job, Observer, Signals, Transcript};
use crate::base::clock::Time;
use crate::base::error::Result;
use crate::load::worker::{Batch, Report, StartPhase};
use crate::plan::{Plan, Stage};
use crate::records::{Ending, Histogram, Histograms, Reason, Record, RunFolder, Scrape};

const TICK: Duration = Duration::from_millis(100);
const HISTOGRAM_INTERVAL: Duration = Duration::from_secs(1);
/// How long requests in flight may take to finish once the run is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// How long a worker may take to hand in its cancelled requests.
const CANCEL_TIME: Duration = Duration::from_secs(2);

pub struct Gatherer<'a> {
    pub job: &'a Job,
    pub pool: &'a Pool,
    pub observer: &'a mut dyn Observer,
    /// Of the latest phase.
    pub plan: Plan,
    pub records: Vec<Record>,
    pub transcript: Transcript,
    pub scrapes: Vec<Scrape>,
    scraping: Scraping,
    /// Of the latest phase.
    pub error_rate: ErrorRate,
    /// Why the run was ended before its plan was.
    pub cut_short: Option<Ending>,
    folder: &'a mut RunFolder,
    signals: &'a Signals,
    /// Once a write has failed, another could leave half a line in the middle of the file.
    can_write: bool,
    itl: Histogram,
    loop_lag: Vec<Histogram>,
    /// When the current stage of stopping has had its time.
    deadline: Option<Instant>,
}

impl<'a> Gatherer<'a> {
    pub fn new(
        job: &'a Job,
        pool: &'a Pool,
        folder: &'a mut RunFolder,
        signals: &'a Signals,
        observer: &'a mut dyn Observer,
        scraping: Scraping,
    ) -> Self {
        Self {
            scraping,
            scrapes: Vec::new(),
            job,
            pool,
            observer,
            plan: job.plan,
            records: Vec::new(),
            transcript: Transcript::new(job.workload.first_pass().len()),
            error_rate: ErrorRate::new(None),
            cut_short: None,
            folder,
            signals,
            can_write: true,
            itl: Histogram::default(),
            loop_lag: (0..job.num_workers).map(|_| Histogram::default()).collect(),
            deadline: None,
        }
    }

    /// Starts the phase, and returns when every worker is idle or gone.
    pub fn gather(&mut self, orders: &StartPhase) {
        self.plan = orders.plan;
        self.error_rate = ErrorRate::new(self.job.max_error_rate);
        self.pool.begin(orders);
        let mut busy = vec![true; self.job.num_workers];
        let mut histograms_saved = Instant::now();
        while busy.contains(&true) {
            select! {
                recv(self.pool.events) -> event => match event {
                    Ok((worker, Event::Report(Report::Batch(batch)))) => self.take(worker, batch),
                    Ok((worker, Event::Report(Report::Idle))) => busy[worker] = false,
                    Ok((worker, Event::Died(last_words))) => {
                        busy[worker] = false;
                        self.stop(Stage::Cancelled, Reason::WorkerDied.because(last_words));
                    }
                    Err(_) => break,
                },
                recv(self.signals.arrivals) -> name => self.on_signal(name.unwrap_or("a signal")),
                default(TICK) => {}
            }
            self.observer.tick();
            self.take_scrapes();
            if histograms_saved.elapsed() > HISTOGRAM_INTERVAL {
                histograms_saved = Instant::now();
                let histograms = self.histograms();
                self.save(|folder| folder.write_histograms(&histograms));
            }
            if self.deadline.take_if(|deadline| *deadline < Instant::now()).is_some() {
                match self.pool.board.counters().stage() {
                    Stage::Cancelled => break,
                    _ => self.advance_to(Stage::Cancelled),
                }
            }
        }
    }

    pub fn histograms(&self) -> Histograms {
        Histograms {
            itl_ns: self.itl.buckets(),
            loop_lag_ns: self.loop_lag.iter().map(Histogram::buckets).collect(),
        }
    }

    /// Waits for the other shards, if there are any, and returns when the last got here.
    pub fn meet(&mut self, point: Point) -> Option<Time> {
        let meeting = self.job.meeting.as_ref().filter(|_| self.cut_short.is_none())?;
        let met =
            meeting.meet(point, &mut Attendant { observer: self.observer, signals: self.signals });
        match (&met, self.signals.arrivals.try_recv()) {
            (_, Ok(name)) => self.cut_short = Some(stopped_by(name)),
            (Err(error), _) => self.cut_short = Some(Reason::ShardLost.because(&error.message)),
            _ => {}
        }
        met.ok()
    }

    /// Call after the last phase.
    pub fn finish(&mut self) {
        match (&self.job.meeting, &self.cut_short) {
            (Some(meeting), Some(ending)) => meeting.quit(&ending.message),
            (Some(meeting), None) if self.job.scraper.sources.is_empty() => meeting.finish(),
            // The counters' last reading must follow every shard's last request.
            (Some(meeting), None) => {
                meeting.outlast(&mut Attendant { observer: self.observer, signals: self.signals })
            }
            (None, _) => {}
        }
        // Whoever stops a run at once does not want to wait for a server that may hang.
        if self.pool.board.counters().stage() < Stage::Cancelled {
            self.scraping.finish();
        }
        self.take_scrapes();
    }

    fn take_scrapes(&mut self) {
        let scrapes: Vec<Scrape> = self.scraping.scrapes.try_iter().collect();
        self.save(|folder| folder.append_scrapes(&scrapes));
        self.scrapes.extend(scrapes);
    }

    fn take(&mut self, worker: usize, mut batch: Batch) {
        let payloads =
            Vec::from_iter(batch.attempts.iter_mut().filter_map(|attempt| attempt.payload.take()));
        self.loop_lag[worker].add(&batch.loop_lag_ns);
        let first_new = self.records.len();
        for attempt in batch.attempts {
            self.observer
                .attempt_ended(&attempt, self.job.workload.conversation(attempt.conversation));
            if attempt.record.is_measured() {
                self.itl.add(&attempt.gaps_ns);
            }
            let record = self.transcript.add(self.records.len(), attempt);
            self.error_rate.add(record.is_ok());
            self.records.push(record);
        }
        if let Some(ending) = self.error_rate.early_verdict() {
            self.stop(Stage::Draining, ending);
        }
        let records = std::mem::take(&mut self.records);
        self.save(|folder| folder.append(&records[first_new..]));
        self.records = records;
        self.save(|folder| folder.append_payloads(&payloads));
    }

    fn save(&mut self, write: impl FnOnce(&mut RunFolder) -> Result<()>) {
        if self.can_write
            && let Err(error) = write(self.folder)
        {
            self.can_write = false;
            self.stop(Stage::Cancelled, Reason::WriteFailed.because(error.message));
        }
    }

    fn on_signal(&mut self, name: &str) {
        let ending = stopped_by(name);
        if self.cut_short.is_some() {
            return self.stop(Stage::Cancelled, ending);
        }
        let seconds = DRAIN_TIME.as_secs();
        self.stop(Stage::Draining, ending);
        self.observer.note(&format!(
            "{name}: requests in flight get {seconds} s to finish; a second signal stops at once"
        ));
    }

    /// The first reason to stop is the one that is kept.
    fn stop(&mut self, stage: Stage, why: Ending) {
        self.cut_short.get_or_insert(why);
        self.advance_to(stage);
    }

    fn advance_to(&mut self, stage: Stage) {
        let counters = self.pool.board.counters();
        if counters.stage() < stage {
            counters.advance_to(stage);
            self.deadline = Some(
                Instant::now() + if stage == Stage::Draining { DRAIN_TIME } else { CANCEL_TIME },
            );
        }
    }
}

fn stopped_by(signal: &str) -> Ending {
    Reason::Signal.because(format!("stopped by {signal}"))
}
