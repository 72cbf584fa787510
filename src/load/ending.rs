//! Why a run ended, and what its course does to the figures.

use std::collections::HashSet;
use std::time::Duration;

use super::gather::Gatherer;
use crate::base::failure::Outcome;
use crate::base::warning::{Warning, WarningCode};
use crate::load::worker::StartPhase;
use crate::plan::Stage;
use crate::records::{Ending, Offered, Reason, Record};
use crate::workload::IsolationScope;

pub fn of(gatherer: &Gatherer) -> Ending {
    let stage = gatherer.pool.board.counters().stage();
    let Gatherer { job, records, transcript, .. } = gatherer;
    let conversations = job.workload.first_pass().iter().enumerate();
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
        Ending::early_stop(turns_left)
    } else {
        Reason::InputExhausted.because("every conversation came to its end")
    };
    let whole_input_read = (job.plan.max_requests.is_none() && job.plan.duration.is_none())
        || ending.reason == Reason::EarlyStop;
    Ending { turns_left: whole_input_read.then_some(turns_left), ..ending }
}

pub fn doubts(gatherer: &Gatherer, ending: &Ending) -> impl Iterator<Item = Warning> {
    let Gatherer { job, pool, plan, transcript, .. } = gatherer;
    let has_shrunk = job.early_stop_waived
        && pool.board.counters().ran_dry(plan)
        && ending.reason == Reason::CountReached;
    let shrank = Warning::new(
        WarningCode::WorkingSetShrank,
        "To meet -n, the run went on after the input had no new conversation to open. Its last \
         requests ran with fewer open conversations, which flatters the cache. Use a larger input \
         or a smaller -n.",
    );
    let is_shared = matches!(job.workload.isolation(), IsolationScope::None | IsolationScope::Run);
    let has_repeated = is_shared && transcript.0.len() > job.workload.first_pass().len();
    let repeated = Warning::new(
        WarningCode::InputRepeated,
        "The input ran out and was sent again, so the server saw the same prompts twice, which \
         flatters its cache. For figures that hold for new prompts, use a larger input or \
         --cache-isolation conversation.",
    );
    has_shrunk.then_some(shrank).into_iter().chain(has_repeated.then_some(repeated))
}

/// None in a closed loop.
pub fn offered(orders: &StartPhase, records: &[Record], stage: Stage) -> Option<Offered> {
    /// An arrival just before the end may miss it by the timer's step alone.
    const GRACE_MS: f64 = 20.0;
    let from_origin = |time: Duration| (orders.start + time).ms_since(orders.origin);
    let end_ms = match orders.plan.duration.filter(|_| stage == Stage::TimeUp) {
        Some(duration) => from_origin(duration),
        None => records.iter().map(Record::began_ms).reduce(f64::max)?,
    };
    let measured = records.iter().filter(|record| record.is_measured());
    let served = HashSet::<usize>::from_iter(measured.map(|record| record.client_id as usize));
    let due = orders.plan.timetable(&orders.starts).take_while(|&time| from_origin(time) <= end_ms);
    let each = due.enumerate().map(|(client, time)| {
        let is_unserved = from_origin(time) + GRACE_MS < end_ms
            && !served.contains(&orders.plan.shard.global(client));
        Offered {
            arrivals: 1,
            first_sec: time.as_secs_f64(),
            last_sec: time.as_secs_f64(),
            unserved: is_unserved.into(),
        }
    });
    each.reduce(Offered::plus)
}
