//! Progress on standard error: a live view on a terminal, and plain lines anywhere else.

mod bar;
mod live_view;
mod phase;
mod recent;

use std::time::{Duration, Instant};

use ::console::{Term, truncate_str};
use indicatif::ProgressBar;

pub use bar::WorkBar;

use super::layout::{self, LABEL_WIDTH};
use super::{console, content};
use crate::analysis::Slo;
use crate::base::clock::Time;
use crate::base::conversation::Conversation;
use crate::base::text::printable;
use crate::load::{Observer, PhasePlan, Trouble};
use crate::records::{Record, SavedAnswer};
use crate::transport::Secrets;
use bar::{LINE_INTERVAL, new_bar};
use phase::PhaseProgress;

/// Figures that change more often than this can't be read.
const DRAW_INTERVAL: Duration = Duration::from_millis(250);
const BAR_STEPS: u64 = 1000;

#[derive(Clone, Copy, Default)]
pub struct Verbosity {
    pub quiet: bool,
    pub verbose: bool,
    /// A plain line comes after this many requests, in place of after the interval.
    pub log_every: Option<u64>,
}

pub struct Progress {
    verbosity: Verbosity,
    /// These are the workload's, if each request's content is to be printed.
    conversations: Option<Vec<Conversation>>,
    secrets: Secrets,
    slos: Vec<Slo>,
    bar: ProgressBar,
    phase: Option<PhaseProgress>,
    audit_bar: Option<WorkBar>,
    last_shown: Instant,
}

impl Progress {
    pub fn new(
        verbosity: Verbosity,
        conversations: Option<Vec<Conversation>>,
        secrets: Secrets,
        slos: Vec<Slo>,
    ) -> Self {
        Self {
            verbosity,
            conversations,
            secrets,
            slos,
            bar: ProgressBar::hidden(),
            phase: None,
            audit_bar: None,
            last_shown: Instant::now(),
        }
    }

    fn plain_line(&mut self) {
        self.last_shown = Instant::now();
        if let Some(phase) = &mut self.phase
            && !self.verbosity.quiet
        {
            phase.set_time(Time::now());
            let line = phase.log_line();
            self.note(&line);
        }
    }

    fn draw(&mut self) {
        self.last_shown = Instant::now();
        let Some(phase) = &mut self.phase else { return };
        phase.set_time(Time::now());
        // A line that wraps would make the view jump.
        let (_, columns) = Term::stderr().size();
        let mut rows = Vec::new();
        for line in live_view::lines(phase) {
            let label = layout::styled_label(line.label, line.tone).for_stderr();
            let row = format!("{label}{}", printable(&line.text));
            rows.push(truncate_str(&row, columns.into(), "…").into_owned());
        }
        self.bar.set_message(rows.join("\n"));
        self.bar.set_prefix(phase.position());
        self.bar.update(|state| {
            state.set_len(BAR_STEPS);
            state.set_pos((BAR_STEPS as f64 * phase.share_done()) as u64);
        });
    }
}

impl Observer for Progress {
    fn phase_began(&mut self, plan: &PhasePlan) {
        let phase = PhaseProgress::new(plan, &self.slos);
        let template = format!("{:LABEL_WIDTH$}{{wide_bar}} {{prefix}}\n{{msg}}", phase.name());
        self.bar = new_bar(self.verbosity.quiet, &template);
        self.phase = Some(phase);
        self.last_shown = Instant::now();
    }

    fn attempt_ended(&mut self, record: &Record, saved: &SavedAnswer) {
        if let Some(debug_log) = &saved.debug_log {
            self.note(&format!("--- {}\n{debug_log}", content::label(record)));
        }
        if self.verbosity.verbose {
            self.note(&content::scheduling_line(record, saved.ends_conversation));
        }
        if let Some(conversations) = &self.conversations {
            let conversation = conversations[saved.position].stream(saved.stream);
            let mut text = content::exchange_text(record, &saved.answer, conversation);
            self.secrets.scrub_answer(&mut text);
            self.note(&text);
        }
        let Some(phase) = &mut self.phase else { return };
        phase.add(record, saved.ends_conversation);
        let is_due = self.verbosity.log_every.is_some_and(|n| phase.requests.is_multiple_of(n));
        if is_due && record.attempt == 1 {
            self.plain_line();
        }
    }

    /// Leaves the phase's last state on the screen.
    fn phase_ended(&mut self, at: Time) {
        self.bar.finish_and_clear();
        let Some(mut phase) = self.phase.take() else { return };
        phase.set_time(at);
        phase.trouble = None;
        if !self.verbosity.quiet {
            console::wrapped_note(&phase.closing_line());
        }
    }

    fn trouble_changed(&mut self, trouble: Option<Trouble>) {
        let Some(phase) = &mut self.phase else { return };
        let is_away = |trouble| matches!(trouble, Some(Trouble::Away { .. }));
        let was_away = is_away(std::mem::replace(&mut phase.trouble, trouble));
        if self.verbosity.quiet || was_away == is_away(trouble) {
            return;
        }
        if was_away {
            self.note("The server is back");
        } else {
            self.note(
                "The server is away; the clients wait for it as long as --ready-timeout says",
            );
        }
    }

    fn audit_progressed(&mut self, done: u64, total: u64) {
        let new = || WorkBar::new("auditing the cache", self.verbosity.quiet);
        self.audit_bar.get_or_insert_with(new).show(done, total);
    }

    fn in_flight_counted(&mut self, count: usize) {
        if let Some(phase) = &mut self.phase {
            phase.in_flight = count;
        }
    }

    fn tick(&mut self) {
        let waited = self.last_shown.elapsed();
        if !self.bar.is_hidden() {
            if waited >= DRAW_INTERVAL {
                self.draw();
            }
        } else if self.verbosity.log_every.is_none() && waited >= LINE_INTERVAL {
            self.plain_line();
        }
    }

    fn note(&mut self, message: &str) {
        self.bar.suspend(|| console::note(message));
    }
}
