//! Running the load: starting workers, taking them through the phases, and gathering records.

mod counting;
mod ending;
mod error_rate;
mod gather;
mod pool;
mod prefixes;
mod rendezvous;
mod scraping;
mod signals;
mod transcript;
mod verify;
pub mod worker;

pub use counting::complete_records;
pub use pool::{WORKER_COMMAND, raise_open_file_limit, serve_as_worker};
pub use prefixes::trace_prefixes;
pub use rendezvous::{Rendezvous, Waiter};
pub use signals::Signals;
pub use transcript::Transcript;
pub use verify::verify;

use std::sync::Arc;
use std::time::Duration;

use gather::Gatherer;
use pool::Pool;
use rendezvous::Point;
use scraping::Scraping;

use crate::base::clock::Time;
use crate::base::conversation::Conversation;
use crate::base::error::Result;

use crate::dialect::Codec;
use crate::load::worker::{Attempt, StartPhase};
use crate::plan::{Plan, Repeat, Stage};
use crate::records::{Phase, Reason, Run, RunFolder, RunInfo};
use crate::server::{Reset, ResetDepth, Scraper};
use crate::transport::HttpConfig;
use crate::workload::{Script, Workload};

/// Everything that decides the load.
pub struct Job {
    pub workload: Workload,
    pub plan: Plan,
    pub warmup_step: bool,
    pub warmup_max_tokens: Option<u32>,
    pub max_error_rate: Option<f64>,
    /// The plan goes on past the end of the input only to meet `-n`.
    pub early_stop_waived: bool,
    pub num_workers: usize,
    /// For a program that embeds the library, since its binary can't be started as a worker.
    pub on_threads: bool,
    pub access: HttpConfig,
    pub codec: Codec,
    pub scraper: Scraper,
    /// Empties the GPU tier between the phases.
    pub reset_after_warmup: Option<Reset>,
    pub meeting: Option<Arc<Rendezvous>>,
}

/// Follows a run without any say in it.
pub trait Observer {
    fn phase_began(&mut self, _phase: Phase, _expected_requests: Option<u64>, _plan: &Plan) {}

    fn attempt_ended(&mut self, attempt: &Attempt, conversation: &Conversation);

    /// Called several times a second, even when nothing happens.
    fn tick(&mut self) {}

    fn note(&mut self, _message: &str) {}
}

impl Observer for Vec<&mut dyn Observer> {
    fn phase_began(&mut self, phase: Phase, expected_requests: Option<u64>, plan: &Plan) {
        self.iter_mut().for_each(|observer| observer.phase_began(phase, expected_requests, plan));
    }

    fn attempt_ended(&mut self, attempt: &Attempt, conversation: &Conversation) {
        self.iter_mut().for_each(|observer| observer.attempt_ended(attempt, conversation));
    }

    fn tick(&mut self) {
        self.iter_mut().for_each(|observer| observer.tick());
    }

    fn note(&mut self, message: &str) {
        self.iter_mut().for_each(|observer| observer.note(message));
    }
}

/// From the last shard's note to the start of a phase, for the others to read it in.
const START_MARGIN: Duration = Duration::from_secs(1);

/// Fails only before the first request. Whatever goes wrong later is the run's ending.
pub fn run(
    job: &Job,
    mut info: RunInfo,
    folder: &mut RunFolder,
    signals: &Signals,
    observer: &mut dyn Observer,
) -> Result<(Run, Transcript)> {
    let pool = Pool::start(job)?;
    let meet = |meeting: &Arc<Rendezvous>| {
        meeting.meet(Point::Ready, &mut Attendant { observer, signals })
    };
    let (scraping, origin) =
        Scraping::start(&job.scraper, job.meeting.as_ref().map(meet).transpose()?);
    info.started_at = origin.timestamp().to_string();
    info.shard = job.meeting.as_ref().map(|meeting| meeting.info());
    folder.write_info(&info)?;
    signals.take_over();

    let mut gatherer = Gatherer::new(job, &pool, folder, signals, observer, scraping);
    if job.warmup_step {
        run_phase(&mut gatherer, Phase::Warmup, job.plan.warmup(), origin);
        gatherer.meet(Point::WarmedUp);
    }
    if let Some(reset) = job.reset_after_warmup.as_ref().filter(|_| gatherer.cut_short.is_none()) {
        match reset.ask(ResetDepth::GpuTier) {
            Ok(()) => info.cache.reset_at_ms = Some(Time::now().ms_since(origin)),
            Err(error) => gatherer.cut_short = Some(Reason::ResetFailed.because(error.message)),
        }
    }
    if let Some(orders) = run_phase(&mut gatherer, Phase::Measure, job.plan, origin) {
        // An open loop need not wait for a deadline before which nothing more is due.
        if orders.plan.outlasts_duration(&orders.starts) {
            pool.board.counters().close(Stage::TimeUp);
        }
        info.offered = ending::offered(&orders, &gatherer.records, pool.board.counters().stage());
    }
    gatherer.finish();

    let ending = ending::of(&gatherer);
    info.warnings.extend(ending::doubts(&gatherer, &ending));
    info.ending = Some(ending);
    info.shard = job.meeting.as_ref().map(|meeting| meeting.info());
    let histograms = gatherer.histograms();
    let Gatherer { records, scrapes, transcript, .. } = gatherer;
    let (folders, is_partial) = (vec![folder.path.clone()], job.plan.shard.count > 1);
    Ok((
        Run { info, records, histograms, scrapes, folders, is_partial, ..Run::default() },
        transcript,
    ))
}

/// None if the run has been cut short before it.
fn run_phase(
    gatherer: &mut Gatherer,
    phase: Phase,
    plan: Plan,
    origin: Time,
) -> Option<StartPhase> {
    let Gatherer { job, pool, transcript, cut_short: None, .. } = &*gatherer else { return None };
    let conversations = &job.workload.conversations;
    let turns_left = |index| match phase {
        Phase::Warmup => 1,
        Phase::Measure => transcript.turns_left(index, &conversations[index]),
    };
    let in_play =
        Vec::from_iter((0..job.workload.first_pass().len()).filter(|&index| turns_left(index) > 0));
    let script = |&index: &usize| -> Script {
        let mut script = job.workload.script(index, &job.codec);
        transcript.answers(index).for_each(|answer| script.advance(answer, &job.codec));
        if phase == Phase::Warmup {
            script.cut_for_warmup(job.warmup_max_tokens);
        }
        script
    };
    // Later passes begin at the first turn, so after a warm-up they need scripts of their own.
    let reusable = if job.warmup_step { 0 } else { in_play.len() };
    let unused = reusable..plan.repeat.map_or(0, |repeat| repeat.share.lap());
    let unused_scripts = unused.clone().map(|index| job.workload.script(index, &job.codec));
    let shelf = pool.board.shelve(in_play.iter().map(script).chain(unused_scripts));
    let repeat = plan.repeat.map(|repeat| Repeat { start: in_play.len() - reusable, ..repeat });
    let plan = Plan { num_conversations: in_play.len(), repeat, ..plan };
    let expected_requests = plan.expected_requests(|number| turns_left(in_play[number]));
    let starts = in_play
        .iter()
        .copied()
        .chain(unused)
        .filter_map(|index| conversations[index].start())
        .collect();

    let agreed = gatherer.meet(if phase == Phase::Warmup { Point::Warmup } else { Point::Measure });
    if gatherer.cut_short.is_some() {
        return None;
    }
    gatherer.observer.phase_began(phase, expected_requests, &plan);
    let start = agreed.map_or_else(Time::now, |last| last + START_MARGIN);
    let orders = StartPhase { phase, plan, shelf, starts, origin, start };
    gatherer.gather(&orders);
    Some(orders)
}

/// Waits for other shards until a signal comes.
struct Attendant<'a> {
    observer: &'a mut dyn Observer,
    signals: &'a Signals,
}

impl Waiter for Attendant<'_> {
    fn note(&mut self, text: &str) {
        self.observer.note(text);
    }

    fn gives_up(&self) -> bool {
        self.signals.first().is_some()
    }
}
