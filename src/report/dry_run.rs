//! What a run would do.

use serde::Serialize;

use super::format::{figure, span};
use super::layout::styled_label;
use super::line::Tone;
use super::terminal;
use crate::base::shard::Shard;
use crate::base::text::{counted, grouped, printable};
use crate::records::{InputInfo, Settings};

#[derive(Serialize)]
pub struct DryRun {
    /// The estimate is of this shard, while the input and settings are the whole run's.
    #[serde(flatten)]
    pub estimate: LoadEstimate,
    pub input: InputInfo,
    pub settings: Settings,
}

#[derive(Serialize)]
pub struct LoadEstimate {
    pub shard: Shard,
    pub open_loop: bool,
    pub warmup_requests: usize,
    /// This many are sent if none fails. It is None where that depends on the server's speed.
    pub requests: Option<u64>,
    /// This is the most that an open loop's timetable holds.
    pub arrivals: Option<usize>,
    pub last_arrival_sec: Option<f64>,
    /// The measured phase's length if answers take no time.
    pub least_duration_sec: Option<f64>,
    /// Its length if they take as long as a trace has recorded.
    pub recorded_duration_sec: Option<f64>,
    /// A recorded wait of many minutes that nothing caps.
    pub longest_pause_sec: Option<f64>,
}

/// Says what an input holds, as in `2 conversations with 9 requests`.
pub fn contents_text(conversations: usize, subagents: usize, requests: u64) -> String {
    let mut text = counted(conversations, "conversation");
    if subagents > 0 {
        text += &format!(" and {}", counted(subagents, "sub-agent"));
    }
    format!("{text} with {}", counted(requests, "request"))
}

pub fn long_pause_text(seconds: f64) -> String {
    format!(
        "The input has a pause of {}, which is waited out. --idle-cap 5m shortens such pauses.",
        span(seconds)
    )
}

fn time_text(estimate: &LoadEstimate, settings: &Settings) -> String {
    let mut text = match (estimate.least_duration_sec, estimate.recorded_duration_sec) {
        (None, _) => "unknown, as the run has too many requests to work out".to_owned(),
        (Some(least), _) if Some(least) == settings.duration => {
            format!("{}, and then the last answers", span(least))
        }
        (Some(0.0), _) => "as long as the server takes, since nothing waits".to_owned(),
        (Some(least), None) => {
            format!("{} of waits, and the time that the answers take", span(least))
        }
        (Some(least), Some(recorded)) => format!(
            "{} if answers take as long as they did in the trace, and {} if they take no time",
            span(recorded),
            span(least)
        ),
    };
    if let Some(duration) = settings.duration
        && estimate.least_duration_sec < Some(duration)
    {
        text += &format!(", but no request starts after {}", span(duration));
    }
    if let Some(pause) = estimate.longest_pause_sec {
        text += &format!(". {}", long_pause_text(pause));
    }
    text
}

fn load_text(estimate: &LoadEstimate, settings: &Settings) -> String {
    let text = if let Some(arrivals) = estimate.arrivals
        && let Some(seconds) = estimate.last_arrival_sec
    {
        format!("an open loop of up to {} over {} s", counted(arrivals, "arrival"), figure(seconds))
    } else if let Some(users) = settings.users {
        format!("{}, each with one conversation after another", counted(users, "user"))
    } else {
        format!(
            "a closed loop of {} over {}",
            counted(settings.num_clients.unwrap_or(0), "client"),
            counted(settings.max_active_conversations.unwrap_or(0), "open conversation")
        )
    };
    if estimate.open_loop { with_shard(text, estimate) } else { text }
}

fn requests_text(estimate: &LoadEstimate, settings: &Settings) -> String {
    let mut text = match estimate.requests {
        Some(requests) => format!("{} measured, if none fails", grouped(requests)),
        None => format!("as many as start within {} s", figure(settings.duration.unwrap_or(0.0))),
    };
    if estimate.warmup_requests > 0 {
        text = format!("{} to warm up, then {text}", grouped(estimate.warmup_requests as u64));
    }
    with_shard(text, estimate)
}

/// Says which shard the text is about, if the run has several.
fn with_shard(text: String, estimate: &LoadEstimate) -> String {
    if estimate.shard.count > 1 { format!("{text} (in shard {})", estimate.shard) } else { text }
}

fn input_text(input: &InputInfo) -> String {
    let contents = contents_text(input.conversations, input.subagents, input.requests);
    let mut text = format!("{contents} ({})", input.format);
    for note in &input.notes {
        text += &format!("; {note}");
    }
    text
}

pub fn dry_run_text(DryRun { estimate, input, settings }: &DryRun) -> String {
    let mut text = "A dry run: nothing was sent, launched or written.\n".to_owned();
    let lines = [
        ("Server", settings.url.clone()),
        ("Input", input_text(input)),
        ("Load", load_text(estimate, settings)),
        ("Requests", requests_text(estimate, settings)),
        ("Time", time_text(estimate, settings)),
    ];
    for (label, line) in lines {
        text += &format!("\n{}{}", styled_label(label, Tone::Plain), printable(&line));
    }
    for section in terminal::settings_sections(settings, input) {
        text += &format!("\n\n{section}");
    }
    text
}
