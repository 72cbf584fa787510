//! The coordinator's loop during a phase: take in the workers' reports, save them, and stop when
//! it must.

use std::time::{Duration, Instant};

use crossbeam_channel::RecvTimeoutError;

use super::error_rate::ErrorRate;
use super::follower::Announcer;
use super::job::Job;
use super::pool::{Pool, WorkerEvent};
use super::scraping::Scraping;
use super::server_watch::{ServerWatch, Trouble};
use super::tally::Tally;
use super::worker::{Batch, Pulse, StartPhase};
use crate::base::cancel::CancelToken;
use crate::base::clock::Time;
use crate::base::error::Result;
use crate::plan::{IdleWatch, Stage};
use crate::records::{
    Ending, Facts, Histogram, Histograms, Reason, RunWriter, SavedAnswer, SavedConversation,
    write_histograms,
};

const TICK: Duration = Duration::from_millis(20);
const HISTOGRAM_INTERVAL: Duration = Duration::from_secs(1);
/// Requests in flight may take this long to finish once the run is told to stop.
const DRAIN_TIME: Duration = Duration::from_secs(10);
/// A worker may take this long to hand in its cancelled requests.
const CANCEL_TIME: Duration = Duration::from_secs(2);
/// A worker reports ten times a second whatever the server does, so this is 150 missed reports.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
/// A longer pass of the loop means that the coordinator was stopped too, as by Ctrl-Z.
const LONGEST_PASS: Duration = Duration::from_secs(1);

pub struct Collector<'a> {
    job: &'a Job,
    pool: &'a Pool,
    writer: &'a RunWriter,
    cancel: &'a CancelToken,
    announcer: &'a Announcer<'a>,
    pub scraping: Scraping,
    pub tally: Tally,
    pub server_watch: ServerWatch,
    /// This is what the observers were last told.
    trouble: Option<Trouble>,
    /// It counts the attempts of the latest phase.
    pub error_rate: ErrorRate,
    /// Why the load was ended before its plan was. The first reason is the one that is kept.
    pub cut_short: Option<Ending>,
    /// Each conversation of the workload is marked once its text is on disk.
    is_conversation_saved: Vec<bool>,
    has_write_failed: bool,
    cancels_handled: usize,
    itl: Histogram,
    loop_lag: Vec<Histogram>,
    /// This is when the current stage of stopping has had its time.
    stage_deadline: Option<Instant>,
}

impl<'a> Collector<'a> {
    pub fn new(
        job: &'a Job,
        pool: &'a Pool,
        writer: &'a RunWriter,
        cancel: &'a CancelToken,
        announcer: &'a Announcer,
        scraping: Scraping,
        origin: Time,
    ) -> Self {
        Self {
            job,
            pool,
            writer,
            cancel,
            announcer,
            scraping,
            tally: Tally::new(&job.workload),
            server_watch: ServerWatch::new(origin, job.num_workers),
            trouble: None,
            error_rate: ErrorRate::new(None),
            cut_short: None,
            is_conversation_saved: vec![false; job.workload.conversations.len()],
            has_write_failed: false,
            cancels_handled: 0,
            itl: Histogram::default(),
            loop_lag: (0..job.num_workers).map(|_| Histogram::default()).collect(),
            stage_deadline: None,
        }
    }

    /// Starts the phase, and returns when every worker is idle or gone.
    pub fn collect(&mut self, phase: &StartPhase) {
        self.error_rate = ErrorRate::new(self.job.max_error_rate);
        self.pool.start_phase(phase);
        // Each busy worker has the time for which it has not been heard from.
        let mut silences = vec![Some(Duration::ZERO); self.job.num_workers];
        let mut idle_watch = phase
            .plan
            .run_idle_cap
            .map(|cap| IdleWatch::new(cap, self.job.num_workers, phase.start));
        let mut histograms_saved = Instant::now();
        while silences.iter().any(Option::is_some) {
            let pass_began = Instant::now();
            match self.pool.events.recv_timeout(TICK) {
                Ok((worker, WorkerEvent::Batch(mut batch))) => {
                    silences[worker] = silences[worker].and(Some(Duration::ZERO));
                    if let Some(watch) = &mut idle_watch {
                        self.pool.shared.counters().set_skipped(watch.report(
                            worker,
                            batch.next_due,
                            Time::now(),
                        ));
                    }
                    let pulse = std::mem::take(&mut batch.pulse);
                    self.save_batch(worker, *batch);
                    self.watch_server(worker, pulse);
                }
                Ok((worker, WorkerEvent::Idle)) => silences[worker] = None,
                Ok((worker, WorkerEvent::Died(last_words))) => {
                    silences[worker] = None;
                    self.stop(Stage::Cancelled, Reason::WorkerDied.because(last_words));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
            self.handle_cancels();
            self.save_scrapes();
            if histograms_saved.elapsed() > HISTOGRAM_INTERVAL {
                histograms_saved = Instant::now();
                self.save_histograms();
            }
            self.give_up_on_frozen(&mut silences, pass_began.elapsed().min(LONGEST_PASS));
            if self.stage_deadline.is_some_and(|deadline| deadline < Instant::now()) {
                if self.pool.shared.counters().stage() < Stage::Cancelled {
                    self.advance_to(Stage::Cancelled);
                } else if self.pool.events.is_empty() {
                    break;
                }
            }
        }
    }

    /// A worker's timeouts run on its own thread, so nothing else would end a frozen one's requests.
    fn give_up_on_frozen(&mut self, silences: &mut [Option<Duration>], elapsed: Duration) {
        for (worker, entry) in silences.iter_mut().enumerate() {
            let Some(silence) = entry else { continue };
            *silence += elapsed;
            // Its reports may be among those that wait their turn.
            if *silence > LONGEST_SILENCE && self.pool.events.is_empty() {
                *entry = None;
                let message = format!(
                    "{} was frozen: it reported nothing for {} s, so its requests in flight have no \
                     records",
                    self.pool.describe(worker),
                    LONGEST_SILENCE.as_secs()
                );
                self.stop(Stage::Cancelled, Reason::WorkerFrozen.because(message));
            }
        }
    }

    /// Ends the load if the server stays away, or if this machine cannot reach it.
    fn watch_server(&mut self, worker: usize, pulse: Pulse) {
        if let Some(error) = &pulse.own_limit_error {
            let message = format!(
                "{error}. That is this machine's limit and not the server's: raise `ulimit -n`, \
                 add --workers, or lower the load"
            );
            self.stop(Stage::Draining, Reason::ClientLimit.because(message));
        }
        let now = Time::now();
        self.server_watch.add(worker, pulse, now);
        self.announcer.set_in_flight(self.server_watch.in_flight());
        let trouble = self.server_watch.trouble(now);
        if trouble != self.trouble {
            self.trouble = trouble;
            self.announcer.trouble_changed(trouble);
        }

        let Some(outage) = self.server_watch.outage() else { return };
        let has_exited = self.job.launched.as_ref().is_some_and(|own| own.check_running().is_err());
        if has_exited || outage.until - outage.since >= self.job.longest_outage {
            self.stop(Stage::Draining, self.server_gone());
        }
    }

    pub fn server_gone(&self) -> Ending {
        let error = self.job.secrets.quote(&self.server_watch.outage_error, 200);
        Reason::ServerGone.because(format!("the server could no longer be reached: {error}"))
    }

    /// Their first answers tend to end in one burst, and saving them then could take the core from a
    /// worker that has all their next turns to send.
    pub fn save_first_conversations(&mut self, indexes: &[usize]) {
        for &index in indexes {
            if self.cut_short.is_some() || self.cancel.is_cancelled() {
                return;
            }
            self.save_conversation(self.job.workload.position(index));
        }
    }

    /// Does nothing if the conversation at this position of the workload is on disk already.
    fn save_conversation(&mut self, position: usize) {
        if self.is_conversation_saved[position] {
            return;
        }
        self.is_conversation_saved[position] = true;
        let saved = SavedConversation::new(position, &self.job.workload.conversations[position]);
        // A conversation can be large, so it does not wait for the rest of a batch.
        let mut line = self.writer.unaudited.conversations.next_lines();
        line.add(&saved);
        self.check_write(line.append());
    }

    /// Records are written last, so that after a kill each of them has its answer and conversation.
    fn save_batch(&mut self, worker: usize, batch: Batch) {
        self.loop_lag[worker].add(&batch.loop_lag_ns);
        self.tally.answers_shortened += batch.answers_shortened;
        let workload = &self.job.workload;
        let unaudited = &self.writer.unaudited;
        let mut answers = unaudited.answers.next_lines();
        let mut records = self.writer.records.next_lines();
        let mut payloads = Vec::new();
        for attempt in batch.attempts {
            let record = attempt.record;
            let position = workload.position(attempt.index);
            self.save_conversation(position);

            // A request that only fills the cache has an answer that nothing depends on.
            let is_priming = !record.is_measured() && !self.job.warmup_step;
            let mut answer = SavedAnswer {
                index: attempt.index,
                position,
                stream: attempt.stream,
                ends_conversation: attempt.ends_conversation,
                answer: attempt.answer,
                debug_log: attempt.debug_log,
            };
            answer.conceal(&self.job.secrets);
            let line = answers.add(&answer);
            if !record.is_measured() && !is_priming && record.is_ok() {
                self.tally.warmup_answers[attempt.index] = Some(line);
            }

            if record.is_measured() {
                self.itl.add(&attempt.gaps_ns);
            }
            let conversation = &workload.conversations[position];
            self.tally.add(attempt.index, conversation, &record);
            if attempt.ends_conversation && !is_priming && !record.is_ok() {
                self.tally.add_failure(attempt.index, conversation, attempt.stream, &record);
            }
            self.error_rate.add(record.is_ok());
            records.add(&record);
            if let Some(payload) = attempt.payload {
                payloads.push(payload);
            }
        }
        if let Some(ending) = self.error_rate.early_verdict() {
            self.stop(Stage::Draining, ending);
        }
        self.check_write(answers.append());
        self.check_write(records.append());
        // After a failed write, another could leave half a line in the middle of the file.
        if !self.has_write_failed {
            self.check_write(self.writer.append_payloads(&payloads));
        }
    }

    pub fn save_scrapes(&mut self) {
        let scrapes: Vec<_> = self.scraping.scrapes.try_iter().collect();
        if !self.has_write_failed {
            self.check_write(self.writer.append_scrapes(&scrapes));
        }
    }

    pub fn save_histograms(&mut self) {
        self.check_write(write_histograms(&self.writer.folder, &self.histograms()));
    }

    pub fn histograms(&self) -> Histograms {
        Histograms {
            itl_ns: self.itl.buckets(),
            loop_lag_ns: self.loop_lag.iter().map(Histogram::buckets).collect(),
        }
    }

    fn check_write(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.has_write_failed = true;
            self.stop(Stage::Cancelled, Reason::WriteFailed.because(error.message));
        }
    }

    /// The first cancel lets requests in flight finish, and any later one gives them up.
    pub fn handle_cancels(&mut self) {
        while self.cancels_handled < self.cancel.times_cancelled() {
            self.cancels_handled += 1;
            let signal = self.cancel.signal_name();
            let ending = match signal {
                Some(name) => Reason::Signal.because(format!("stopped by {name}")),
                None => Reason::Cancelled.because("cancelled by the program"),
            };
            if self.cut_short.is_some() {
                self.stop(Stage::Cancelled, ending);
                continue;
            }
            self.stop(Stage::Draining, ending);
            if let Some(name) = signal {
                let seconds = DRAIN_TIME.as_secs();
                self.announcer.note(&format!(
                    "{name}: requests in flight get {seconds} s to finish; a second signal stops at \
                     once"
                ));
            }
        }
    }

    fn stop(&mut self, stage: Stage, why: Ending) {
        self.cut_short.get_or_insert(why);
        self.advance_to(stage);
    }

    fn advance_to(&mut self, stage: Stage) {
        let counters = self.pool.shared.counters();
        if counters.stage() < stage {
            counters.advance_to(stage);
            let allowed = if stage == Stage::Draining { DRAIN_TIME } else { CANCEL_TIME };
            self.stage_deadline = Some(Instant::now() + allowed);
        }
    }
}
