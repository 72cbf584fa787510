//! Reasons to doubt a comparison.

use std::collections::BTreeSet;

use super::pairs::Pairs;
use super::settings;
use super::side::Side;
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::records::Status;

/// The share of a run's requests that may be unpaired, or unlike their partners, without a
/// warning. The ends of two runs seldom match exactly.
const TOLERATED_SHARE: f64 = 0.1;

pub fn find(sides: [&Side; 2], pairs: &Pairs) -> Vec<Warning> {
    let mut warnings = vec![single_runs(sides), unpaired(sides, pairs)];
    for side in sides {
        warnings.push(doubtful_run(side));
        warnings.push(unlike_repeats(side));
    }
    warnings.push(prompts_differ(pairs));
    warnings.into_iter().flatten().collect()
}

fn single_runs(sides: [&Side; 2]) -> Option<Warning> {
    if sides.iter().any(|side| side.runs.len() != 1) {
        return None;
    }
    let message = "One pair of runs can't show how much the server varies from run to run: the \
                   intervals cover only the choice of conversations, and figures per second have \
                   none. For that, give each side a folder of three or more runs, as \
                   `sweep --repeats` makes.";
    Some(Warning::new(WarningCode::SingleRuns, message))
}

fn unpaired(sides: [&Side; 2], pairs: &Pairs) -> Option<Warning> {
    let mut counts = Vec::new();
    let mut is_doubtful = false;
    for side in sides {
        let failed = side.num_failed();
        let windows = side.summaries().filter_map(|summary| summary.windows.last());
        let most_successes = windows.map(|window| window.num_requests).max().unwrap_or(0);
        if failed > 0 || (pairs.len() as f64) < (1.0 - TOLERATED_SHARE) * most_successes as f64 {
            is_doubtful = true;
        }
        counts.push(format!(
            "{} had {} and up to {} in a run",
            side.name,
            counted(failed, "failure"),
            counted(most_successes, "successful request")
        ));
    }
    if !is_doubtful {
        return None;
    }
    let message = format!(
        "{}. Only the {} that succeeded in every run of both are compared, which may flatter a side \
         that lost its slowest.",
        counts.join(", and "),
        grouped(pairs.len() as u64)
    );
    Some(Warning::new(WarningCode::Unpaired, message))
}

fn doubtful_run(side: &Side) -> Option<Warning> {
    let mut codes = BTreeSet::new();
    for summary in side.summaries() {
        for warning in &summary.warnings {
            codes.insert(<&str>::from(warning.code));
        }
        if summary.status != Status::Complete {
            codes.insert("not complete");
        }
    }
    if codes.is_empty() {
        return None;
    }
    let codes: Vec<&str> = codes.into_iter().collect();
    let message = format!(
        "{} has warnings of its own: {}. `convbench report` gives them in full.",
        side.name,
        codes.join(", ")
    );
    Some(Warning::new(WarningCode::DoubtfulRun, message))
}

fn unlike_repeats(side: &Side) -> Option<Warning> {
    let mut unlike = BTreeSet::new();
    for summary in side.summaries() {
        for difference in settings::differences(side.first_summary(), summary) {
            unlike.insert(difference.setting);
        }
    }
    if unlike.is_empty() {
        return None;
    }
    let unlike: Vec<String> = unlike.into_iter().collect();
    let message = format!(
        "The runs of {} are taken for repeats, and differ in {}.",
        side.name,
        unlike.join(", ")
    );
    Some(Warning::new(WarningCode::UnlikeRepeats, message))
}

fn prompts_differ(pairs: &Pairs) -> Option<Warning> {
    let unlike = pairs.count_unlike_prompts();
    if unlike as f64 <= TOLERATED_SHARE * pairs.len() as f64 {
        return None;
    }
    let message = format!(
        "In {} of {} the prompts' lengths differ by over 5%, so the work was not the same. Unless \
         you meant to change the prompts, use one input and --history dataset.",
        grouped(unlike as u64),
        counted(pairs.len(), "pair")
    );
    Some(Warning::new(WarningCode::PromptsDiffer, message))
}
