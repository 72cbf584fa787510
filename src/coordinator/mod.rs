//! Running the load: starting workers, taking them through the phases, and gathering records.

mod counting;
mod error_rate;
mod gather;
mod pool;
mod prefixes;
mod scraping;
mod signals;
mod transcript;
mod verify;

pub use counting::complete_records;
pub use pool::{WORKER_COMMAND, raise_open_file_limit, serve_as_worker};
pub use prefixes::trace_prefixes;
pub use signals::Signals;
pub use transcript::Transcript;
pub use verify::verify;

use std::time::Duration;

use gather::Gatherer;
use pool::Pool;
use scraping::Scraping;

use crate::base::clock::Time;
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::base::failure::Outcome;
use crate::base::text::counted;
use crate::dialect::Speaker;
use crate::plan::{Plan, Repeat, Stage};
use crate::records::{Ending, Offered, Phase, Reason, Record, Run, RunFolder, RunInfo, Warning};
use crate::server::{Access, Depth, Reset, Scraper};
use crate::worker::{Attempt, Orders};
use crate::workload::{Scope, Script, Workload};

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
    pub access: Access,
    pub speaker: Speaker,
    pub scraper: Scraper,
    /// Empties the GPU tier between the phases.
    pub reset_after_warmup: Option<Reset>,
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

/// Fails only before the first request. Whatever goes wrong later is the run's ending.
pub fn run(
    job: &Job,
    mut info: RunInfo,
    folder: &mut RunFolder,
    signals: &Signals,
    observer: &mut dyn Observer,
) -> Result<(Run, Transcript)> {
    let pool = Pool::start(job)?;
    let (scraping, origin) = Scraping::start(&job.scraper);
    info.started_at = jiff::Timestamp::now().to_string();
    folder.write_info(&info)?;
    signals.take_over();

    let mut gatherer = Gatherer::new(job, &pool, folder, signals, observer, scraping);
    if job.warmup_step {
        run_phase(&mut gatherer, Phase::Warmup, job.plan.warmup(), origin);
    }
    if let Some(reset) = job.reset_after_warmup.as_ref().filter(|_| gatherer.cut_short.is_none()) {
        match reset.ask(Depth::GpuTier) {
            Ok(()) => info.cache.reset_at_ms = Some(Time::now().ms_since(origin)),
            Err(error) => gatherer.cut_short = Some(Reason::ResetFailed.because(error.message)),
        }
    }
    if gatherer.cut_short.is_none() {
        let orders = run_phase(&mut gatherer, Phase::Measure, job.plan, origin);
        // An open loop need not wait for a deadline before which nothing more is due.
        if orders.plan.outlasts_duration(&orders.starts) {
            pool.board.counters().close(Stage::TimeUp);
        }
        info.offered = offered(&orders, &gatherer.records, pool.board.counters().stage());
    }

    gatherer.finish_scraping();

    let counters = pool.board.counters();
    let ending = ending(&gatherer, counters.stage());
    if job.early_stop_waived
        && counters.ran_dry(&gatherer.plan)
        && ending.reason == Reason::CountReached
    {
        info.warnings.push(Warning::new(
            "working_set_shrank",
            "To meet -n, the run went on after the input had no new conversation to open. Its last \
             requests ran with fewer open conversations, which flatters the cache. Use a larger \
             input or a smaller -n.",
        ));
    }
    let is_shared = matches!(job.workload.isolation(), Scope::None | Scope::Run);
    if is_shared && gatherer.transcript.0.len() > job.workload.conversations.len() {
        info.warnings.push(Warning::new(
            "input_repeated",
            "The input ran out and was sent again, so the server saw the same prompts twice, which \
             flatters its cache. For figures that hold for new prompts, use a larger input or \
             --cache-isolation conversation.",
        ));
    }
    info.ending = Some(ending);
    let histograms = gatherer.histograms();
    let Gatherer { records, scrapes, transcript, .. } = gatherer;
    Ok((
        Run {
            info,
            records,
            histograms,
            scrapes,
            prefixes: None,
            folders: vec![folder.path.clone()],
        },
        transcript,
    ))
}

fn run_phase(gatherer: &mut Gatherer, phase: Phase, plan: Plan, origin: Time) -> Orders {
    let Gatherer { job, pool, transcript, .. } = &*gatherer;
    let turns_left = |index| match phase {
        Phase::Warmup => 1,
        Phase::Measure => transcript.turns_left(index, &job.workload.conversations[index]),
    };
    let in_play: Vec<usize> =
        (0..job.workload.conversations.len()).filter(|&index| turns_left(index) > 0).collect();
    let script = |&index: &usize| -> Script {
        let mut script = job.workload.script(index, &job.speaker);
        transcript.answers(index).for_each(|answer| script.advance(answer, &job.speaker));
        if phase == Phase::Warmup {
            script.cut_for_warmup(job.warmup_max_tokens);
        }
        script
    };
    // Later passes begin at the first turn, so after a warm-up they need scripts of their own.
    let unused = plan.repeat.filter(|_| job.warmup_step).map_or(0, |repeat| repeat.count);
    let unused_scripts = (0..unused).map(|index| job.workload.script(index, &job.speaker));
    let shelf = pool.board.shelve(in_play.iter().map(script).chain(unused_scripts));
    let repeat = plan
        .repeat
        .map(|repeat| Repeat { start: if unused > 0 { in_play.len() } else { 0 }, ..repeat });
    let plan = Plan { num_conversations: in_play.len(), repeat, ..plan };
    let expected_requests = plan.expected_requests(|number| turns_left(in_play[number]));

    let starts =
        in_play.iter().filter_map(|&index| job.workload.conversations[index].start()).collect();

    gatherer.observer.phase_began(phase, expected_requests, &plan);
    let orders = Orders { phase, plan, shelf, starts, origin, start: Time::now() };
    gatherer.gather(&orders);
    orders
}

fn offered(orders: &Orders, records: &[Record], stage: Stage) -> Option<Offered> {
    let last_ms = records.iter().map(Record::began_ms).reduce(f64::max)?;
    let was_due = |time: &Duration| {
        stage == Stage::TimeUp || (orders.start + *time).ms_since(orders.origin) <= last_ms
    };
    let (last, time) =
        orders.plan.timetable(&orders.starts).take_while(was_due).enumerate().last()?;
    Some(Offered { arrivals: last as u64 + 1, span_sec: time.as_secs_f64() })
}

fn ending(gatherer: &Gatherer, stage: Stage) -> Ending {
    let Gatherer { job, records, transcript, .. } = gatherer;
    let conversations = job.workload.conversations.iter().enumerate();
    let turns_left: u64 =
        conversations.map(|(index, conversation)| transcript.turns_left(index, conversation)).sum();
    let measured_turns = records.iter().filter(|record| record.is_measured_turn()).count() as u64;
    let last = records.iter().max_by(|a, b| a.end_time_ms.total_cmp(&b.end_time_ms));
    let last_error =
        last.and_then(|record| record.error.as_deref()).unwrap_or("no request was sent");
    let never_left =
        |record: &Record| record.outcome == Outcome::ConnectError && record.start_time_ms.is_none();

    let ending = if let Some(ending) = &gatherer.cut_short {
        ending.clone()
    } else if let Some(ending) = gatherer.error_rate.final_verdict() {
        ending
    } else if !records.iter().any(|record| record.is_measured() && record.is_ok()) {
        Reason::NothingSucceeded.because(format!("no measured request succeeded: {last_error}"))
    } else if last.is_some_and(never_left) {
        Reason::ServerGone.because(format!("the server could no longer be reached: {last_error}"))
    } else if stage == Stage::CountReached || Some(measured_turns) == job.plan.max_requests {
        Reason::CountReached.because("the number of requests set by -n was reached")
    } else if stage == Stage::TimeUp {
        Reason::DurationReached.because("the time set by --duration was up")
    } else if turns_left > 0 {
        Reason::EarlyStop.because(format!(
            "stopped early with {} left, as a finished conversation could not be replaced (--no-early-stop sends all)",
            counted(turns_left, "turn")
        ))
    } else {
        Reason::InputExhausted.because("every conversation came to its end")
    };
    let whole_input_read = (job.plan.max_requests.is_none() && job.plan.duration.is_none())
        || ending.reason == Reason::EarlyStop;
    Ending { turns_left: whole_input_read.then_some(turns_left), ..ending }
}
