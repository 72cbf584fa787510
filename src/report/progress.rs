//! Progress on standard error: a bar on a terminal, and plain lines anywhere else.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::format::{figure, span};
use super::{console, content};
use crate::base::conversation::Conversation;
use crate::base::text::grouped;
use crate::load::Observer;
use crate::load::worker::Attempt;
use crate::plan::Plan;
use crate::records::{Phase, Record};
use crate::transport::Secrets;

const LINE_INTERVAL: Duration = Duration::from_secs(5);
/// The requests that "recent" figures are taken from.
const RECENT: usize = 100;

#[derive(Clone, Copy, Default)]
pub struct Verbosity {
    pub quiet: bool,
    pub verbose: bool,
    pub print_content: bool,
    /// Requests between plain lines, in place of the interval.
    pub log_every: Option<u64>,
}

pub struct Progress {
    verbosity: Verbosity,
    secrets: Secrets,
    bar: ProgressBar,
    tally: Option<Tally>,
    last_line: Instant,
}

struct Tally {
    phase: Phase,
    began: Instant,
    expected: Option<u64>,
    duration: Option<Duration>,
    done: u64,
    failed: u64,
    /// Unknown when the input is repeated.
    conversations: Option<usize>,
    finished: u64,
    recent_ttft: VecDeque<f64>,
    recent_tpot: VecDeque<f64>,
}

impl Progress {
    pub fn new(verbosity: Verbosity, secrets: Secrets) -> Self {
        Self {
            verbosity,
            secrets,
            bar: ProgressBar::hidden(),
            tally: None,
            last_line: Instant::now(),
        }
    }

    /// Leaves the phase's last state on the screen.
    pub fn end_phase(&mut self) {
        self.bar.finish_and_clear();
        if let Some(tally) = self.tally.take().filter(|_| !self.verbosity.quiet) {
            let seconds = figure(tally.began.elapsed().as_secs_f64());
            console::note(&format!(
                "{}: {} requests in {seconds} s, {}",
                tally.name(),
                grouped(tally.done),
                tally.figures()
            ));
        }
    }

    fn plain_line(&mut self) {
        self.last_line = Instant::now();
        if let Some(tally) = self.tally.as_ref().filter(|_| !self.verbosity.quiet) {
            let line = format!("{}: {}, {}", tally.name(), tally.position(), tally.figures());
            self.note(&line);
        }
    }
}

impl Observer for Progress {
    fn phase_began(&mut self, phase: Phase, expected: Option<u64>, plan: &Plan) {
        self.end_phase();
        let tally = Tally::new(phase, expected, plan);
        self.bar = new_bar(
            self.verbosity.quiet,
            &format!("{} {{wide_bar}} {{prefix}}\n{{wide_msg}}", tally.name()),
        );
        self.tally = Some(tally);
        self.last_line = Instant::now();
    }

    fn attempt_ended(&mut self, attempt: &Attempt, conversation: &Conversation) {
        if let Some(debug_log) = &attempt.debug_log {
            self.note(&format!("--- {}\n{debug_log}", content::label(&attempt.record)));
        }
        if self.verbosity.verbose {
            self.note(&content::scheduling_line(attempt));
        }
        if self.verbosity.print_content {
            let mut text = content::exchange_text(attempt, conversation);
            self.secrets.scrub_answer(&mut text);
            self.note(&text);
        }
        let Some(tally) = &mut self.tally else { return };
        tally.add(attempt);
        if attempt.record.attempt == 1
            && self.verbosity.log_every.is_some_and(|every| tally.done.is_multiple_of(every))
        {
            self.plain_line();
        }
    }

    fn tick(&mut self) {
        match &self.tally {
            Some(tally) if !self.bar.is_hidden() => {
                self.bar.update(|state| {
                    state.set_len(1000);
                    state.set_pos((1000.0 * tally.share_done()) as u64);
                });
                self.bar.set_prefix(tally.position());
                self.bar.set_message(tally.figures());
            }
            _ if self.verbosity.log_every.is_none()
                && self.last_line.elapsed() >= LINE_INTERVAL =>
            {
                self.plain_line()
            }
            _ => {}
        }
    }

    fn note(&mut self, message: &str) {
        self.bar.suspend(|| console::note(message));
    }
}

impl Tally {
    fn new(phase: Phase, expected: Option<u64>, plan: &Plan) -> Self {
        let (recent_ttft, recent_tpot) = Default::default();
        Self {
            phase,
            began: Instant::now(),
            expected,
            done: 0,
            failed: 0,
            duration: plan.duration,
            conversations: plan.repeat.is_none().then_some(plan.num_conversations),
            finished: 0,
            recent_ttft,
            recent_tpot,
        }
    }

    fn add(&mut self, attempt: &Attempt) {
        let record = &attempt.record;
        self.done += u64::from(record.attempt == 1);
        self.failed += u64::from(!record.is_ok());
        self.finished += u64::from(attempt.ends_conversation);
        for (recent, value) in
            [(&mut self.recent_ttft, record.ttft_ms), (&mut self.recent_tpot, live_tpot(record))]
        {
            recent.extend(value.filter(|_| record.is_ok()));
            if recent.len() > RECENT {
                recent.pop_front();
            }
        }
    }

    fn name(&self) -> &'static str {
        if self.phase == Phase::Warmup { "warm-up" } else { "measure" }
    }

    fn rate(&self) -> f64 {
        self.done as f64 / self.began.elapsed().as_secs_f64()
    }

    fn share_done(&self) -> f64 {
        match (self.duration, self.expected) {
            (Some(duration), _) => self.began.elapsed().div_duration_f64(duration),
            (None, expected) => self.done as f64 / expected.unwrap_or(0).max(1) as f64,
        }
        .min(1.0)
    }

    fn position(&self) -> String {
        let total = self
            .expected
            .map_or(String::new(), |total| format!("/{}", grouped(total.max(self.done))));
        let left = match self.share_done() {
            0.0 => String::new(),
            share => format!(
                ", {} left",
                span(self.began.elapsed().as_secs_f64() * (1.0 - share) / share)
            ),
        };
        format!("{}{total} requests{left}", grouped(self.done))
    }

    fn figures(&self) -> String {
        let median = |name, recent: &VecDeque<f64>| {
            let mut sorted = Vec::from(recent.clone());
            sorted.sort_by(f64::total_cmp);
            sorted
                .get(sorted.len() / 2)
                .map_or(String::new(), |&ms| format!(", {name} {} ms", figure(ms)))
        };
        format!(
            "{}{} conversations, {} req/s, {} failed{}{}",
            grouped(self.finished),
            self.conversations.map_or(String::new(), |all| format!("/{}", grouped(all as u64))),
            figure(self.rate()),
            grouped(self.failed),
            median("TTFT", &self.recent_ttft),
            median("TPOT", &self.recent_tpot)
        )
    }
}

/// Until the load ends there is no tokenizer, so a first chunk stands for its average share.
pub(super) fn live_tpot(record: &Record) -> Option<f64> {
    let chunks = f64::from(record.output_num_chunks.filter(|&chunks| chunks > 1)?);
    let tokens = record.output_num_tokens.map_or(chunks, f64::from).max(chunks);
    record.tpot_ms.or(Some((record.last_token_ms? - record.ttft_ms?) / (tokens - tokens / chunks)))
}

fn new_bar(quiet: bool, template: &str) -> ProgressBar {
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(1) };
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are fixed"))
        .with_finish(ProgressFinish::AndClear)
}

/// Progress of work before or after the load. Work that ends soon shows nothing.
pub struct WorkBar {
    task: &'static str,
    quiet: bool,
    bar: ProgressBar,
    last_line: Instant,
}

impl WorkBar {
    pub fn new(task: &'static str, quiet: bool) -> Self {
        let bar = new_bar(quiet, &format!("{task} {{wide_bar}} {{percent}}%, {{eta}} left"));
        Self { task, quiet, bar, last_line: Instant::now() }
    }

    pub fn show(&mut self, done: u64, total: u64) {
        if !self.bar.is_hidden() && self.last_line.elapsed() > Duration::from_millis(300) {
            self.bar.set_length(total);
            self.bar.set_position(done);
        } else if !self.quiet && self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            console::note(&format!("{}: {}%", self.task, 100 * done / total.max(1)));
        }
    }
}
