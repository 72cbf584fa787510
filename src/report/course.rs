//! How a run went, against what was asked for.

use super::line::{LabelledLine, Tone};
use crate::analysis::{Interruption, InterruptionKind, Steady, Summary};
use crate::base::text::{counted, grouped, name_of};
use crate::base::warning::WarningCode;
use crate::records::{Ending, InputInfo, Settings, Status};

/// These warnings open with a sentence that says how much of the load was missing.
const SHORTFALLS: [WarningCode; 3] =
    [WarningCode::FewerRequests, WarningCode::ShorterRun, WarningCode::ArrivalsUnserved];

/// The lines that a summary leads with. A run that went as it was asked to has none.
pub fn departures(summary: &Summary) -> Vec<LabelledLine> {
    let mut lines = Vec::new();
    let ending = &summary.ending;
    match summary.status {
        Status::Complete => {}
        Status::Interrupted => lines.push(LabelledLine::new("Interrupted", ending.message.clone())),
        Status::Failed => lines.push(LabelledLine::new("Failed", ending.message.clone())),
    }
    if let Some(text) = abandoned(ending) {
        lines.push(LabelledLine::finding("Shortfall", text));
    }
    if let Some(text) = interruptions(&summary.interruptions) {
        lines.push(LabelledLine::finding("Disrupted", text));
    }
    for warning in summary.warnings.iter().filter(|warning| SHORTFALLS.contains(&warning.code)) {
        let first_sentence = warning.message.split(". ").next().unwrap_or_default();
        lines.push(LabelledLine::finding("Shortfall", first_sentence.to_owned()));
    }
    lines.into_iter().map(|line| line.with_tone(Tone::Bad)).collect()
}

fn abandoned(ending: &Ending) -> Option<String> {
    let abandoned = ending.turns_abandoned.filter(|&turns| turns > 0)?;
    Some(format!(
        "{} of {} were never sent, because failures ended {}",
        grouped(abandoned),
        counted(ending.turns_sent? + ending.turns_left? + abandoned, "turn"),
        counted(ending.conversations_abandoned?, "conversation")
    ))
}

fn interruptions(interruptions: &[Interruption]) -> Option<String> {
    const MOST_LISTED: usize = 3;
    let mut parts = Vec::new();
    for Interruption { kind, start_sec, duration_sec } in interruptions.iter().take(MOST_LISTED) {
        let what = match kind {
            InterruptionKind::Away => "was away for",
            InterruptionKind::Restarted => "was restarted and down for",
            InterruptionKind::Stalled => "stalled for",
        };
        parts.push(format!("{what} {duration_sec:.1} s from {start_sec:.1} s"));
    }
    if interruptions.len() > MOST_LISTED {
        parts.push(format!("and so {}", counted(interruptions.len() - MOST_LISTED, "more time")));
    }
    if parts.is_empty() { None } else { Some(format!("the server {}", parts.join(", "))) }
}

/// How many users a run had, and which part of it the figures are of.
pub fn users(summary: &Summary) -> Option<String> {
    let mut users = summary.settings.users?;
    if let Some(shard) = summary.shard {
        users = shard.share(users);
    }
    let users = grouped(users as u64);
    let Some(Steady { part: Some(part), problem }) = summary.steady else {
        return Some(format!("{users}, with no steady part, so the figures are of the whole run"));
    };
    let span = format!("from {:.1} s to {:.1} s", part.start_sec, part.end_sec);
    Some(match problem {
        None if summary.preset.is_some() => {
            format!("{users}, and the figures are of the benchmark's window, {span}")
        }
        None => format!("{users}, and the figures are of the steady part, {span}"),
        Some(_) => format!("{users}, and the figures are {span}, when the run was still changing"),
    })
}

pub fn preset(summary: &Summary) -> Option<LabelledLine> {
    let verdict = summary.preset.as_ref()?;
    let name = name_of(&verdict.name);
    if verdict.compatible {
        return Some(LabelledLine::finding(
            "Preset",
            format!("compatible with {name}, and not an official result"),
        ));
    }
    let text = format!("NOT compatible with {name}: {}", verdict.broken_rules.join("; "));
    Some(LabelledLine::finding("Preset", text).with_tone(Tone::Bad))
}

/// Accounts for the turns, unless all of them were sent.
pub fn turns(ending: &Ending) -> Option<String> {
    let left = ending.turns_left?;
    let abandoned = ending.turns_abandoned?;
    let skipped = ending.turns_skipped.unwrap_or(0);
    if left + abandoned + skipped == 0 {
        return None;
    }
    let mut text = format!(
        "{} sent, {} left, {} abandoned",
        grouped(ending.turns_sent?),
        grouped(left),
        grouped(abandoned)
    );
    if skipped > 0 {
        text += &format!(", {} skipped by --start-at", grouped(skipped));
    }
    Some(text)
}

/// What was done to the input, if `--fit-context` may have changed it.
pub fn fitting(settings: &Settings, input: &InputInfo) -> Option<String> {
    settings.fit_context.as_ref()?;
    if input.notes.is_empty() { None } else { Some(input.notes.join("; ")) }
}
