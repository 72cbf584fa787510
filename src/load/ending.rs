//! Why a load that nothing cut short has ended, and what its course does to the figures.

use super::job::Job;
use super::tally::Tally;
use super::worker::StartPhase;
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::plan::Stage;
use crate::records::{Ending, Offered, Reason};

/// `cut_short` is the ending that something outside the plan has forced, if any has.
pub fn ending(job: &Job, tally: &Tally, stage: Stage, cut_short: Option<Ending>) -> Ending {
    let turns = &tally.turns;
    Ending {
        turns_sent: Some(turns.sent),
        turns_left: Some(turns.left()),
        turns_abandoned: Some(turns.abandoned),
        turns_skipped: Some(turns.skipped),
        turns_repeated: Some(turns.repeated),
        conversations_abandoned: Some(turns.abandoned_conversations),
        ..cut_short.unwrap_or_else(|| natural_ending(job, tally, stage))
    }
}

/// Whether every turn that the plan holds has had an attempt.
pub fn is_all_sent(job: &Job, tally: &Tally) -> bool {
    Some(tally.measured_turns) == job.plan.max_requests
        || (job.plan.repeat.is_none() && tally.turns.left() == 0)
}

fn natural_ending(job: &Job, tally: &Tally, stage: Stage) -> Ending {
    if !tally.has_measured_success {
        let last_error = tally.last_error.as_deref().unwrap_or("no request was sent");
        Reason::NothingSucceeded.because(format!("no measured request succeeded: {last_error}"))
    } else if stage == Stage::CountReached || Some(tally.measured_turns) == job.plan.max_requests {
        Reason::CountReached.because("the number of requests set by -n was reached")
    } else if stage == Stage::TimeUp {
        Reason::DurationReached.because("the time set by --duration was up")
    } else if tally.turns.left() > 0 {
        Ending::early_stop(tally.turns.left())
    } else if tally.turns.abandoned_conversations > 0 {
        Reason::InputExhausted
            .because("the input ran out, with some conversations ended by failures")
    } else {
        Reason::InputExhausted.because("every conversation came to its end")
    }
}

/// `input_ran_out` says whether a finished conversation went without a replacement.
pub fn warnings(job: &Job, tally: &Tally, ending: &Ending, input_ran_out: bool) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if job.early_stop_waived && input_ran_out && ending.reason == Reason::CountReached {
        warnings.push(Warning::new(
            WarningCode::WorkingSetShrank,
            "To meet -n, the run went on after the input had no new conversation to open. Its last \
             requests ran with fewer open conversations, which flatters the cache. Use a larger \
             input or a smaller -n.",
        ));
    }
    if tally.answers_shortened > 0 {
        let message = format!(
            "In {} the context had no room for the planned answer, so a shorter one was asked for. \
             Raise the server's context, or use --fit-context.",
            counted(tally.answers_shortened, "request")
        );
        warnings.push(Warning::new(WarningCode::AnswersShortened, message));
    }
    if job.workload.isolation().lets_replays_hit() && tally.turns.repeated > 0 {
        warnings.push(Warning::new(
            WarningCode::InputRepeated,
            "The input ran out and was sent again, so the server saw the same prompts twice, which \
             flatters its cache. For figures that hold for new prompts, use a larger input or \
             --cache-isolation conversation.",
        ));
    }
    warnings
}

/// The arrivals that were due while requests could start. A closed loop has none.
pub fn offered(phase: &StartPhase, tally: &Tally, stage: Stage) -> Option<Offered> {
    /// An arrival just before the end may miss it by the timer's step alone.
    const GRACE_MS: f64 = 20.0;
    let end_ms = match phase.plan.duration {
        Some(duration) if stage == Stage::TimeUp => (phase.start + duration).ms_since(phase.origin),
        _ => tally.last_start_ms?,
    };
    let mut offered: Option<Offered> = None;
    for (client, time) in phase.plan.timetable(&phase.trace_starts).enumerate() {
        let due_ms = (phase.start + time).ms_since(phase.origin);
        if due_ms > end_ms {
            break;
        }
        let seconds = time.as_secs_f64();
        let first = Offered { arrivals: 0, first_sec: seconds, last_sec: seconds, unserved: 0 };
        let offered = offered.get_or_insert(first);
        offered.arrivals += 1;
        offered.last_sec = seconds;
        if due_ms + GRACE_MS < end_ms && !tally.has_served(client) {
            offered.unserved += 1;
        }
    }
    offered
}
