//! What is known of a phase while it runs. It reads no clock, and is told the time.

use std::time::Duration;

use super::recent::RecentRequests;
use crate::analysis::{RunningSlo, Slo};
use crate::base::clock::Time;
use crate::base::text::grouped;
use crate::load::{PhasePlan, Trouble};
use crate::records::{Facts, Phase, Record};
use crate::report::format::{figure, percent, span};

pub struct PhaseProgress {
    phase: Phase,
    origin: Time,
    began: Time,
    now: Time,
    expected_requests: Option<u64>,
    /// The end of a run that stops early depends on the order of its answers.
    is_total_estimated: bool,
    duration: Option<Duration>,
    /// The number is unknown when the input is repeated.
    expected_conversations: Option<usize>,
    conversations: u64,
    pub requests: u64,
    pub failed: u64,
    pub in_flight: usize,
    pub recent: RecentRequests,
    pub slos: Vec<RunningSlo>,
    pub latest_failure: Option<Record>,
    pub trouble: Option<Trouble>,
}

impl PhaseProgress {
    pub fn new(phase: &PhasePlan, slos: &[Slo]) -> Self {
        let plan = &phase.plan;
        let is_measured = phase.phase == Phase::Measure;
        let slos = if is_measured { slos } else { &[] };
        Self {
            phase: phase.phase,
            origin: phase.origin,
            began: phase.began,
            now: phase.began,
            expected_requests: phase.expected_requests,
            is_total_estimated: is_measured
                && plan.early_stop
                && phase.expected_requests != plan.max_requests,
            duration: plan.duration,
            expected_conversations: if plan.repeat.is_some() {
                None
            } else {
                Some(plan.num_conversations)
            },
            conversations: 0,
            requests: 0,
            failed: 0,
            in_flight: 0,
            recent: RecentRequests::new(phase.began.ms_since(phase.origin)),
            slos: slos.iter().cloned().map(RunningSlo::new).collect(),
            latest_failure: None,
            trouble: None,
        }
    }

    pub fn add(&mut self, record: &Record, ends_conversation: bool) {
        self.requests += u64::from(record.attempt == 1);
        self.conversations +=
            u64::from(ends_conversation && record.parent_conversation_id.is_none());
        if record.is_ok() {
            self.recent.add(record);
        } else {
            self.failed += 1;
            self.latest_failure = Some(record.clone());
        }
        for slo in &mut self.slos {
            slo.add(record);
        }
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
        self.recent.forget_old(self.now_ms());
    }

    /// The present, as the records count time.
    pub fn now_ms(&self) -> f64 {
        self.now.ms_since(self.origin)
    }

    pub fn seconds_since(&self, time: Time) -> f64 {
        self.now.ms_since(time).max(0.0) / 1e3
    }

    pub fn name(&self) -> &'static str {
        if self.phase == Phase::Warmup { "warm-up" } else { "measure" }
    }

    pub fn elapsed_sec(&self) -> f64 {
        self.seconds_since(self.began)
    }

    pub fn share_done(&self) -> f64 {
        let share = match self.duration {
            Some(duration) => self.elapsed_sec() / duration.as_secs_f64(),
            None => self.requests as f64 / self.expected_requests.unwrap_or(0).max(1) as f64,
        };
        share.min(1.0)
    }

    /// Says how far the phase is, as `204 of about 236 requests, about 1s left`.
    pub fn position(&self) -> String {
        let mut text = grouped(self.requests);
        if let Some(total) = self.total() {
            let about = if self.is_total_estimated { "about " } else { "" };
            text += &format!(" of {about}{total}");
        }
        text += " requests";
        if let Some(left) = self.time_left() {
            let about = if self.duration.is_none() { "about " } else { "" };
            text += &format!(", {about}{left} left");
        }
        text
    }

    fn total(&self) -> Option<String> {
        Some(grouped(self.expected_requests?.max(self.requests)))
    }

    fn time_left(&self) -> Option<String> {
        let share = self.share_done();
        if share > 0.0 { Some(span(self.elapsed_sec() * (1.0 - share) / share)) } else { None }
    }

    /// The line that a log gets every few seconds.
    pub fn log_line(&self) -> String {
        let mut text = format!("{}: {}", self.name(), grouped(self.requests));
        match self.total() {
            Some(total) if self.is_total_estimated => {
                text += &format!("/{total} requests (estimated)")
            }
            Some(total) => text += &format!("/{total} requests"),
            None => text += " requests",
        }
        if let Some(left) = self.time_left() {
            text += &format!(", {left} left");
        }
        format!("{text}, {}", self.log_figures())
    }

    /// The line that the phase leaves behind.
    pub fn closing_line(&self) -> String {
        let (requests, seconds) = (grouped(self.requests), figure(self.elapsed_sec()));
        format!("{}: {requests} requests in {seconds} s, {}", self.name(), self.log_figures())
    }

    fn log_figures(&self) -> String {
        let mut text = grouped(self.conversations);
        if let Some(expected) = self.expected_conversations {
            text += &format!("/{}", grouped(expected as u64));
        }
        let rate = figure(self.requests as f64 / self.elapsed_sec());
        text += &format!(" conversations, {rate} req/s, {} failed", grouped(self.failed));
        // The trouble takes the place of the recent times, which would look like the present ones.
        if let Some(trouble) = self.trouble_text()
            && !self.is_usual_prefill()
        {
            return format!("{text}, {trouble}");
        }
        for (name, median) in
            [("TTFT", self.recent.ttft_ms(0.5)), ("TPOT", self.recent.median_tpot_ms())]
        {
            if let Some(ms) = median {
                text += &format!(", {name} {} ms", figure(ms));
            }
        }
        if let Some(rate) = self.recent.hit_rate() {
            text += &format!(", {} hit", percent(rate));
        }
        text
    }

    pub fn trouble_text(&self) -> Option<String> {
        Some(match self.trouble? {
            Trouble::Away { since } => {
                format!("server away for {}", span(self.seconds_since(since)))
            }
            Trouble::Silent { since } => {
                format!("no output for {}", span(self.seconds_since(since)))
            }
        })
    }

    /// Whether the server is silent for no longer than it takes over a prompt.
    pub fn is_usual_prefill(&self) -> bool {
        let Some(Trouble::Silent { since }) = self.trouble else { return false };
        self.recent.ttft_ms(0.5) > Some(1e3 * self.seconds_since(since) / 2.0)
    }
}
