//! Taking the workers through the phases of a load, in step with any other shards.

use std::time::Duration;

use super::collector::Collector;
use super::ending;
use super::follower::{Announcer, PhasePlan};
use super::job::Job;
use super::pool::Pool;
use super::rendezvous::{Barrier, Waiter};
use super::scraping::Scraping;
use super::staging::{Staging, StoredPhase};
use super::worker::StartPhase;
use crate::base::cancel::CancelToken;
use crate::base::clock::Time;
use crate::base::error::Result;
use crate::base::net::is_loopback;
use crate::base::warning::{Warning, WarningCode};
use crate::plan::{Plan, Stage};
use crate::records::{Histograms, Phase, Reason, RunInfo, RunWriter, write_info};
use crate::server::{GpuWatch, ResetDepth};

/// A phase starts this long after the last shard is ready, so that the others can learn of it.
const START_MARGIN: Duration = Duration::from_secs(1);

/// What the folder's `run.json` and `histograms.json` hold, unless the disk was full.
pub struct SavedLoad {
    pub info: RunInfo,
    pub histograms: Histograms,
}

/// Fails only before the first request. Whatever goes wrong later is the run's ending.
pub fn send_load(
    job: &Job,
    mut info: RunInfo,
    writer: &RunWriter,
    cancel: &CancelToken,
    announcer: &Announcer,
) -> Result<SavedLoad> {
    let pool = Pool::start(job)?;
    // The GPUs of this machine say nothing of a server on another.
    let is_server_here = job.launched.is_some() || is_loopback(job.http.address.url());
    let gpu = if is_server_here { Some(GpuWatch::start()) } else { None };
    let mut waiter = ShardWait { announcer, cancel };
    let mut agreed_origin = None;
    if let Some(rendezvous) = &job.rendezvous {
        agreed_origin = Some(rendezvous.meet(Barrier::Ready, &mut waiter)?);
        info.shard = Some(rendezvous.info());
    }
    let (scraping, origin) = Scraping::start(&job.scraper, agreed_origin);
    info.started_at = origin.timestamp().to_string();
    cancel.check()?;
    write_info(&writer.folder, &info)?;

    let collector = Collector::new(job, &pool, writer, cancel, announcer, scraping, origin);
    let mut coordinator = Coordinator { job, pool: &pool, writer, collector, waiter, origin, info };
    let measured = coordinator.run_phases();
    coordinator.save_ending(measured.as_ref());
    Ok(coordinator.take_last_readings(gpu))
}

struct Coordinator<'a> {
    job: &'a Job,
    pool: &'a Pool,
    writer: &'a RunWriter,
    collector: Collector<'a>,
    waiter: ShardWait<'a>,
    /// The records' times count from here.
    origin: Time,
    info: RunInfo,
}

impl Coordinator<'_> {
    /// Returns the measured phase, unless the load was cut short before it.
    fn run_phases(&mut self) -> Option<StartPhase> {
        if self.job.has_warmup() {
            self.run_phase(Phase::Warmup, self.job.plan.warmup())?;
            self.meet(Barrier::WarmedUp)?;
            self.collector.tally.skip_to_entries(&self.job.workload);
        }
        for reset in &self.job.resets_after_warmup {
            if let Err(error) = reset.send(ResetDepth::GpuTier) {
                self.collector.cut_short = Some(Reason::ResetFailed.because(error.message));
                return None;
            }
            self.info.cache.reset_at_ms = Some(Time::now().ms_since(self.origin));
        }
        let measured = self.run_phase(Phase::Measure, self.job.plan)?;
        // An open loop does not wait for a deadline before which nothing more is due.
        if measured.plan.outlasts_duration(&measured.trace_starts) {
            self.pool.shared.counters().close(Stage::TimeUp);
        }
        Some(measured)
    }

    /// Returns None if the load is cut short before the phase starts.
    fn run_phase(&mut self, phase: Phase, plan: Plan) -> Option<StartPhase> {
        let staging =
            Staging { job: self.job, writer: self.writer, tally: &self.collector.tally, phase };
        let StoredPhase { plan, scripts, trace_starts, expected_requests, starting_together } =
            match staging.store(plan, &self.pool.shared) {
                Ok(stored) => stored,
                Err(error) => {
                    self.collector.cut_short = Some(Reason::WriteFailed.because(error.message));
                    return None;
                }
            };
        self.collector.save_first_conversations(&starting_together);
        let start =
            self.meet(if phase == Phase::Warmup { Barrier::Warmup } else { Barrier::Measure })?;
        let announcer = self.waiter.announcer;
        announcer.phase_began(PhasePlan {
            phase,
            origin: self.origin,
            began: Time::now(),
            expected_requests,
            plan,
        });
        let started = StartPhase { phase, plan, scripts, trace_starts, origin: self.origin, start };
        self.collector.collect(&started);
        announcer.phase_ended();
        Some(started)
    }

    /// Waits for any other shards, and returns the time at which all of them may go on. Returns None
    /// if the load has been cut short.
    fn meet(&mut self, point: Barrier) -> Option<Time> {
        self.collector.handle_cancels();
        if self.collector.cut_short.is_some() {
            return None;
        }
        let Some(rendezvous) = &self.job.rendezvous else { return Some(Time::now()) };
        let met = rendezvous.meet(point, &mut self.waiter);
        self.collector.handle_cancels();
        match met {
            Ok(last_arrival) if self.collector.cut_short.is_none() => {
                Some(last_arrival + START_MARGIN)
            }
            Ok(_) => None,
            Err(error) => {
                self.collector.cut_short.get_or_insert(Reason::ShardLost.because(error.message));
                None
            }
        }
    }

    /// This comes straight after the last request, so that no kill can lose a finished load.
    fn save_ending(&mut self, measured: Option<&StartPhase>) {
        self.collector.save_histograms();
        let Collector { tally, cut_short, error_rate, server_watch, .. } = &self.collector;
        let counters = self.pool.shared.counters();
        let mut forced = cut_short.clone();
        if server_watch.outage().is_some() {
            forced.get_or_insert(self.collector.server_gone());
        }
        // A server that went away with nothing left to send has only failed its last requests.
        if ending::is_all_sent(self.job, tally) {
            forced.take_if(|ending| ending.reason == Reason::ServerGone);
        }
        let forced = forced.or_else(|| error_rate.final_verdict());
        let ending = ending::ending(self.job, tally, counters.stage(), forced);
        let input_ran_out = measured.is_some_and(|phase| counters.input_ran_out(&phase.plan));

        let info = &mut self.info;
        info.warnings.extend(ending::warnings(self.job, tally, &ending, input_ran_out));
        info.offered = measured.and_then(|phase| ending::offered(phase, tally, counters.stage()));
        info.ending = Some(ending);
        info.interruptions = server_watch.interruptions.clone();
        info.num_records = Some(self.writer.records.saved_lines());
        // The file is written again after the audit, and a failure is reported then.
        let _ = write_info(&self.writer.folder, info);
    }

    /// Adds what has to wait for the server or for other shards.
    fn take_last_readings(mut self, gpu: Option<GpuWatch>) -> SavedLoad {
        if let Some(rendezvous) = &self.job.rendezvous {
            match &self.collector.cut_short {
                Some(ending) => rendezvous.quit(&ending.message),
                None if self.job.scraper.sources.is_empty() => rendezvous.finish(),
                // The counters' last reading must follow every shard's last request.
                None => rendezvous.wait_until_all_done(&mut self.waiter),
            }
            self.info.shard = Some(rendezvous.info());
        }
        // Whoever stops a run at once does not want to wait for a server that may hang.
        if self.pool.shared.counters().stage() < Stage::Cancelled {
            self.collector.scraping.finish();
        }
        self.collector.save_scrapes();
        self.info.gpu = gpu.and_then(GpuWatch::finish);
        if let Some(server) = &self.job.launched
            && let Err(exited) = server.check_running()
        {
            let message = format!("During the run {}", exited.message);
            self.info.warnings.push(Warning::new(WarningCode::ServerExited, message));
        }
        let _ = write_info(&self.writer.folder, &self.info);
        SavedLoad { histograms: self.collector.histograms(), info: self.info }
    }
}

/// Waits for other shards until the run is cancelled.
struct ShardWait<'a> {
    announcer: &'a Announcer<'a>,
    cancel: &'a CancelToken,
}

impl Waiter for ShardWait<'_> {
    fn note(&mut self, text: &str) {
        self.announcer.note(text);
    }

    fn gives_up(&self) -> bool {
        self.cancel.is_cancelled()
    }
}
