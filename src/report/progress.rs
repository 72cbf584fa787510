//! Progress on standard error: a bar on a terminal, and plain lines anywhere else.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::format::{figure, span};
use super::{console, content};
use crate::base::clock::Time;
use crate::base::conversation::Conversation;
use crate::base::text::grouped;
use crate::load::{Observer, PhasePlan, Trouble};
use crate::records::{Phase, Record, SavedAnswer};
use crate::transport::Secrets;

const LINE_INTERVAL: Duration = Duration::from_secs(5);
/// The "recent" figures are taken from this many requests.
const RECENT: usize = 100;
const BAR_STEPS: u64 = 1000;

#[derive(Clone, Copy, Default)]
pub struct Verbosity {
    pub quiet: bool,
    pub verbose: bool,
    pub print_content: bool,
    /// A plain line comes after this many requests, in place of after the interval.
    pub log_every: Option<u64>,
}

pub struct Progress {
    verbosity: Verbosity,
    secrets: Secrets,
    bar: ProgressBar,
    phase: Option<PhaseProgress>,
    audit_bar: Option<WorkBar>,
    last_line: Instant,
}

struct PhaseProgress {
    phase: Phase,
    began: Instant,
    ended: Option<Instant>,
    expected_requests: Option<u64>,
    duration: Option<Duration>,
    requests: u64,
    failed: u64,
    /// The number is unknown when the input is repeated.
    expected_conversations: Option<usize>,
    conversations: u64,
    recent_ttft: RecentTimes,
    recent_tpot: RecentTimes,
    trouble: Option<Trouble>,
}

#[derive(Default)]
struct RecentTimes(VecDeque<f64>);

impl Progress {
    pub fn new(verbosity: Verbosity, secrets: Secrets) -> Self {
        Self {
            verbosity,
            secrets,
            bar: ProgressBar::hidden(),
            phase: None,
            audit_bar: None,
            last_line: Instant::now(),
        }
    }

    fn plain_line(&mut self) {
        self.last_line = Instant::now();
        if let Some(phase) = &self.phase
            && !self.verbosity.quiet
        {
            self.note(&format!("{}: {}, {}", phase.name(), phase.position(), phase.figures()));
        }
    }
}

impl Observer for Progress {
    fn phase_began(&mut self, plan: &PhasePlan) {
        let phase = PhaseProgress::new(plan);
        let template = format!("{} {{wide_bar}} {{prefix}}\n{{wide_msg}}", phase.name());
        self.bar = new_bar(self.verbosity.quiet, &template);
        self.phase = Some(phase);
        self.last_line = Instant::now();
    }

    fn attempt_ended(&mut self, record: &Record, saved: &SavedAnswer, conversation: &Conversation) {
        if let Some(debug_log) = &saved.debug_log {
            self.note(&format!("--- {}\n{debug_log}", content::label(record)));
        }
        if self.verbosity.verbose {
            self.note(&content::scheduling_line(record, saved.ends_conversation));
        }
        if self.verbosity.print_content {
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
    fn phase_ended(&mut self, at: Instant) {
        self.bar.finish_and_clear();
        let Some(mut phase) = self.phase.take() else { return };
        phase.ended = Some(at);
        phase.trouble = None;
        if !self.verbosity.quiet {
            console::note(&format!(
                "{}: {} requests in {} s, {}",
                phase.name(),
                grouped(phase.requests),
                figure(phase.elapsed_sec()),
                phase.figures()
            ));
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

    fn tick(&mut self) {
        if let Some(phase) = &self.phase
            && !self.bar.is_hidden()
        {
            self.bar.update(|state| {
                state.set_len(BAR_STEPS);
                state.set_pos((BAR_STEPS as f64 * phase.share_done()) as u64);
            });
            self.bar.set_prefix(phase.position());
            self.bar.set_message(phase.figures());
        } else if self.verbosity.log_every.is_none() && self.last_line.elapsed() >= LINE_INTERVAL {
            self.plain_line();
        }
    }

    fn note(&mut self, message: &str) {
        self.bar.suspend(|| console::note(message));
    }
}

impl PhaseProgress {
    fn new(phase: &PhasePlan) -> Self {
        let plan = &phase.plan;
        Self {
            phase: phase.phase,
            began: phase.began,
            ended: None,
            expected_requests: phase.expected_requests,
            duration: plan.duration,
            requests: 0,
            failed: 0,
            expected_conversations: if plan.repeat.is_some() {
                None
            } else {
                Some(plan.num_conversations)
            },
            conversations: 0,
            recent_ttft: RecentTimes::default(),
            recent_tpot: RecentTimes::default(),
            trouble: None,
        }
    }

    fn add(&mut self, record: &Record, ends_conversation: bool) {
        self.requests += u64::from(record.attempt == 1);
        self.conversations +=
            u64::from(ends_conversation && record.parent_conversation_id.is_none());
        if record.is_ok() {
            self.recent_ttft.add(record.ttft_ms);
            self.recent_tpot.add(live_tpot(record));
        } else {
            self.failed += 1;
        }
    }

    fn name(&self) -> &'static str {
        if self.phase == Phase::Warmup { "warm-up" } else { "measure" }
    }

    fn elapsed_sec(&self) -> f64 {
        (self.ended.unwrap_or_else(Instant::now) - self.began).as_secs_f64()
    }

    fn share_done(&self) -> f64 {
        let share = match self.duration {
            Some(duration) => self.elapsed_sec() / duration.as_secs_f64(),
            None => self.requests as f64 / self.expected_requests.unwrap_or(0).max(1) as f64,
        };
        share.min(1.0)
    }

    fn position(&self) -> String {
        let mut text = grouped(self.requests);
        if let Some(expected) = self.expected_requests {
            text += &format!("/{}", grouped(expected.max(self.requests)));
        }
        text += " requests";
        let share = self.share_done();
        if share > 0.0 {
            text += &format!(", {} left", span(self.elapsed_sec() * (1.0 - share) / share));
        }
        text
    }

    fn figures(&self) -> String {
        let mut text = grouped(self.conversations);
        if let Some(expected) = self.expected_conversations {
            text += &format!("/{}", grouped(expected as u64));
        }
        let rate = figure(self.requests as f64 / self.elapsed_sec());
        text += &format!(" conversations, {rate} req/s, {} failed", grouped(self.failed));
        if let Some(trouble) = self.trouble_text() {
            return format!("{text}, {trouble}");
        }
        for (name, recent) in [("TTFT", &self.recent_ttft), ("TPOT", &self.recent_tpot)] {
            if let Some(median) = recent.median() {
                text += &format!(", {name} {} ms", figure(median));
            }
        }
        text
    }

    /// This takes the place of the recent times, which would look like the present ones.
    fn trouble_text(&self) -> Option<String> {
        let seconds_since = |time: Time| (Time::now() - time).as_secs_f64();
        match self.trouble? {
            Trouble::Away { since } => {
                Some(format!("server away for {}", span(seconds_since(since))))
            }
            Trouble::Silent { since } => {
                let seconds = seconds_since(since);
                let is_usual_prefill = self.recent_ttft.median() > Some(1e3 * seconds / 2.0);
                if is_usual_prefill {
                    None
                } else {
                    Some(format!("no output for {}", span(seconds)))
                }
            }
        }
    }
}

impl RecentTimes {
    fn add(&mut self, time_ms: Option<f64>) {
        let Some(time_ms) = time_ms else { return };
        self.0.push_back(time_ms);
        if self.0.len() > RECENT {
            self.0.pop_front();
        }
    }

    fn median(&self) -> Option<f64> {
        let mut sorted = Vec::from(self.0.clone());
        sorted.sort_by(f64::total_cmp);
        sorted.get(sorted.len() / 2).copied()
    }
}

/// Until the load ends there is no tokenizer, so a first chunk stands for its average share.
pub(super) fn live_tpot(record: &Record) -> Option<f64> {
    if record.came_in_one_burst() {
        return None;
    }
    let chunks = f64::from(record.output_num_chunks.filter(|&chunks| chunks > 1)?);
    let tokens = record.tokens_during_stream().map_or(chunks, f64::from).max(chunks);
    record.tpot_ms.or(Some((record.last_token_ms? - record.ttft_ms?) / (tokens - tokens / chunks)))
}

fn new_bar(quiet: bool, template: &str) -> ProgressBar {
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(1) };
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are fixed"))
        .with_finish(ProgressFinish::AndClear)
}

/// It shows the progress of work before or after the load. Work that ends soon shows nothing.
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
