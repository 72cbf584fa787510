//! What a run would do.

use console::style;
use serde::Serialize;

use super::format::figure;
use super::terminal;
use crate::base::shard::Shard;
use crate::base::text::{counted, grouped, printable};
use crate::plan::Plan;
use crate::records::{InputInfo, Settings};
use crate::workload::Workload;

/// A timetable is followed no further than this.
const MOST_ARRIVALS: usize = 10_000_000;

#[derive(Serialize)]
pub struct DryRun {
    /// The requests and arrivals are this shard's, while the input and settings are the whole run's.
    pub shard: Shard,
    pub open_loop: bool,
    pub warmup_requests: usize,
    /// This many are sent if none fails. It is None where that depends on the server's speed.
    pub requests: Option<u64>,
    /// This is the most that an open loop's timetable holds.
    pub arrivals: Option<usize>,
    pub last_arrival_sec: Option<f64>,
    pub input: InputInfo,
    pub settings: Settings,
}

impl DryRun {
    pub fn new(
        plan: &Plan,
        workload: &Workload,
        warmup_step: bool,
        input: InputInfo,
        settings: Settings,
    ) -> Self {
        let outline_of = |index| workload.measured_outline(index, warmup_step);
        let in_play: Vec<usize> = (0..workload.first_pass().len())
            .filter(|&index| outline_of(index).turns_to_send() > 0)
            .collect();
        let plan = Plan { num_conversations: in_play.len(), ..*plan };
        let starts: Vec<_> =
            workload.conversations.iter().filter_map(|conversation| conversation.start()).collect();
        let most = plan
            .max_requests
            .map_or(MOST_ARRIVALS, |requests| MOST_ARRIVALS.min(requests as usize));
        let last = plan.timetable(&starts).take(most).enumerate().last();
        Self {
            shard: plan.shard,
            open_loop: plan.open_loop.is_some(),
            warmup_requests: if warmup_step { workload.first_pass().len() } else { 0 },
            requests: plan.expected_requests(|position| outline_of(in_play[position])),
            arrivals: last.map(|(number, _)| number + 1),
            last_arrival_sec: last.map(|(_, time)| time.as_secs_f64()),
            input,
            settings,
        }
    }
}

pub fn dry_run_text(run: &DryRun) -> String {
    let DryRun { input, settings, .. } = run;
    let mut load = match run.arrivals.zip(run.last_arrival_sec) {
        Some((arrivals, seconds)) => format!(
            "an open loop of up to {} over {} s",
            counted(arrivals, "arrival"),
            figure(seconds)
        ),
        None => format!(
            "a closed loop of {} over {}",
            counted(settings.num_clients.unwrap_or(0), "client"),
            counted(settings.max_active_conversations.unwrap_or(0), "open conversation")
        ),
    };
    let measured = match run.requests {
        Some(requests) => format!("{} measured, if none fails", grouped(requests)),
        None => format!("as many as start within {} s", figure(settings.duration.unwrap_or(0.0))),
    };
    let mut requests = measured;
    if run.warmup_requests > 0 {
        requests = format!("{} to warm up, then {requests}", grouped(run.warmup_requests as u64));
    }
    if run.shard.count > 1 {
        let own = format!(" (in shard {})", run.shard);
        requests += &own;
        if run.open_loop {
            load += &own;
        }
    }
    let mut contents = format!(
        "{} with {} ({})",
        counted(input.conversations, "conversation"),
        counted(input.requests, "request"),
        input.format
    );
    for note in &input.notes {
        contents += &format!("; {note}");
    }

    let mut text = "A dry run: nothing was sent, launched or written.\n".to_owned();
    let lines =
        [("Server", &settings.url), ("Input", &contents), ("Load", &load), ("Requests", &requests)];
    for (label, line) in lines {
        text += &format!("\n{}{}", style(format!("{label:<12}")).bold(), printable(line));
    }
    for section in terminal::settings_sections(settings, input) {
        text += &format!("\n\n{section}");
    }
    text
}
