//! Warnings that the figures tell of how the run began, and not of how it would go on.

use super::summarized_run::SummarizedRun;
use crate::analysis::slo::{Slo, SloVerdict};
use crate::analysis::steady::{Unsteadiness, after_opening, prompts_drift};
use crate::analysis::summarize::judge_slos;
use crate::analysis::totals::ReportedCounts;
use crate::analysis::window::windows;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Facts, Reason};

pub fn no_steady_state(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let longer = match summary.settings.start_at {
        Some(_) => "Use a longer --duration.",
        None => {
            "Use a longer --duration, or --start-at 0%..100%, which starts in the steady state."
        }
    };
    let message = match summary.steady?.problem? {
        Unsteadiness::TooShort => format!(
            "The run ended too soon after its users had started to have a steady part, so the \
             figures are of the whole run. {longer}"
        ),
        Unsteadiness::InputRanOut => {
            "The input ran out before the users had a steady part, so the \
             figures are of the whole run. Give --duration, which plays the input again and again."
                .to_owned()
        }
        Unsteadiness::PromptsDrift => format!(
            "The load was never steady: the prompts' mean length was still changing when the run \
             ended, so a longer one would give other figures. {longer}"
        ),
        Unsteadiness::RateDrifts => format!(
            "The load was never steady: the requests a second were still changing when the run \
             ended, so a longer one would give other figures. {longer}"
        ),
        Unsteadiness::TtftDrifts => format!(
            "The server was never steady: its TTFT was still changing when the run ended, so a \
             longer one would give other figures. {longer}"
        ),
    };
    Some(Warning::new(WarningCode::NoSteadyState, message))
}

/// Clients all start at a first turn, so a short run of them can be all opening.
pub fn judged_before_steady(
    SummarizedRun { summary, successes, .. }: &SummarizedRun,
) -> Option<Warning> {
    let has_clients = summary.steady.is_none() && summary.load.arrivals.is_none();
    let was_cut_off = summary.ending.reason == Reason::DurationReached;
    if summary.slos.is_empty() || !has_clients || !was_cut_off || !prompts_drift(successes) {
        return None;
    }
    let message = "The load was never steady: the prompts' mean length was still changing when the \
         run ended, so a longer one could give another verdict on the SLOs. Use a longer \
         --duration, or give --users and --start-at 0%..100% in place of -p, which starts in the \
         steady state.";
    Some(Warning::new(WarningCode::NoSteadyState, message))
}

pub fn opening_burst(
    SummarizedRun { run, summary, successes, .. }: &SummarizedRun,
) -> Option<Warning> {
    let has_steady_part = summary.steady.is_some_and(|steady| steady.part.is_some());
    if summary.slos.is_empty() || summary.load.arrivals.is_some() || has_steady_part {
        return None;
    }
    let rest = after_opening(run, successes).filter(|rest| rest.start_sec < rest.end_sec)?;
    let windows = windows(run, successes, Some(rest), ReportedCounts::of(&run.records));
    let later_verdicts = judge_slos(run, successes, Some(rest), &windows, false);
    let (whole, later) = summary
        .slos
        .iter()
        .zip(&later_verdicts)
        .find(|(whole, later)| is_reversed(whole, later))?;
    let message = format!(
        "The opening of the run decided {}: it {} as a whole, and {} without the first {:.1} s, when \
         the clients were starting. Use a longer run, --users or --warmup-percentages.",
        whole.slo,
        outcome(whole),
        outcome(later),
        rest.start_sec - successes.first()?.began_ms() / 1e3
    );
    Some(Warning::new(WarningCode::OpeningBurst, message))
}

fn is_reversed(whole: &SloVerdict, later: &SloVerdict) -> bool {
    /// A figure close to its bound falls on either side by chance, whatever part of the run is taken.
    const LEAST_CHANGE: f64 = 0.1;
    let Some(later_value) = later.value else { return false };
    // A verdict without a value was decided by failures.
    let Some(value) = whole.value else { return later.passed };
    let mut size = value.min(later_value);
    if whole.slo.parse::<Slo>().is_ok_and(|slo| slo.figure.is_share()) {
        size = size.min(1.0 - value.max(later_value));
    }
    whole.passed != later.passed && (value - later_value).abs() > LEAST_CHANGE * size
}

fn outcome(verdict: &SloVerdict) -> String {
    let verb = if verdict.passed { "passed" } else { "failed" };
    match verdict.value {
        Some(value) => format!("{verb} with {value:.2}"),
        None => verb.to_owned(),
    }
}
