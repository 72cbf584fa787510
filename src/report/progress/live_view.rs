//! The lines under the progress bar.

use super::phase::PhaseProgress;
use crate::analysis::{RunningSlo, SloState};
use crate::base::text::{excerpt, grouped};
use crate::report::format::{figure, percent, span};
use crate::report::line::{LabelledLine, Tone};
use crate::report::words;

/// Targets that are missed come first, so these are the ones that matter.
const MOST_TARGETS: usize = 3;
/// No terminal's line is longer, and an error may be a whole page.
const MOST_ERROR_CHARS: usize = 400;

pub fn lines(phase: &PhaseProgress) -> Vec<LabelledLine> {
    let mut lines = vec![
        LabelledLine::new("Throughput", throughput(phase)),
        LabelledLine::new("TTFT", times(phase)),
        LabelledLine::new("Cache", hits(phase)),
    ];
    let mut targets: Vec<LabelledLine> =
        phase.slos.iter().map(|slo| target_line(slo, phase.elapsed_sec())).collect();
    targets.sort_by_key(|line| line.tone != Tone::Bad);
    lines.extend(targets.into_iter().take(MOST_TARGETS));
    lines.extend(failure_line(phase));
    if let Some(text) = phase.trouble_text() {
        let tone = if phase.is_usual_prefill() { Tone::Plain } else { Tone::Bad };
        lines.push(LabelledLine::new("Waiting", text).with_tone(tone));
    }
    lines
}

fn throughput(phase: &PhaseProgress) -> String {
    let in_flight = format!("{} in flight", grouped(phase.in_flight as u64));
    let recent = &phase.recent;
    let seconds = recent.span_sec(phase.now_ms());
    if recent.len() == 0 || seconds <= 0.0 {
        return format!("no answer yet; {in_flight}");
    }
    let mut text = format!("{} requests/s", figure(recent.len() as f64 / seconds));
    if let Some(tokens) = recent.output_tokens() {
        text += &format!(", {} output tokens/s", figure(tokens / seconds));
    }
    format!("{text}, over the last {}; {in_flight}", span(seconds))
}

fn times(phase: &PhaseProgress) -> String {
    let recent = &phase.recent;
    let Some((p50, p90)) = recent.ttft_ms(0.5).zip(recent.ttft_ms(0.9)) else { return "-".into() };
    let mut text = format!("p50 {} ms, p90 {} ms to the first token", figure(p50), figure(p90));
    if let Some(ms) = recent.median_tpot_ms() {
        text += &format!(", and then {} ms for each", figure(ms));
    }
    text
}

fn hits(phase: &PhaseProgress) -> String {
    match phase.recent.hit_rate() {
        Some(rate) => format!("{} of input tokens hit", percent(rate)),
        None if phase.recent.len() == 0 => "-".into(),
        None => "unknown: the server reports no cached tokens".into(),
    }
}

fn target_line(running: &RunningSlo, elapsed_sec: f64) -> LabelledLine {
    let name = running.slo.figure.name();
    let target = words::parsed_target(&running.slo);
    let (holds, evidence) = match running.state(elapsed_sec) {
        SloState::Unknown => {
            return LabelledLine::new("Target", format!("not known yet: {target}"));
        }
        SloState::JudgedAtEnd => {
            return LabelledLine::new("Target", format!("judged at the end: {target}"));
        }
        SloState::Value { holds, value } => {
            (holds, format!("it is {}", words::figure_value(&name, value)))
        }
        SloState::Percentile { holds, share_within } => {
            (holds, format!("{} keep it", percent(share_within)))
        }
        SloState::SpoiledByFailure => (false, "a request failed".into()),
    };
    let (state, tone) = if holds { ("met", Tone::Good) } else { ("MISSED", Tone::Bad) };
    LabelledLine::new("Target", format!("{state} so far: {target} ({evidence})")).with_tone(tone)
}

fn failure_line(phase: &PhaseProgress) -> Option<LabelledLine> {
    let latest = phase.latest_failure.as_ref()?;
    let text = format!(
        "{}; the latest, {} ago: {}",
        grouped(phase.failed),
        span((phase.now_ms() - latest.end_time_ms) / 1e3),
        excerpt(latest.error.as_deref().unwrap_or(latest.outcome.name()), MOST_ERROR_CHARS)
    );
    Some(LabelledLine::new("Failures", text).with_tone(Tone::Bad))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::base::clock::Time;
    use crate::base::failure::Outcome;
    use crate::load::{PhasePlan, Trouble};
    use crate::plan::Plan;
    use crate::records::{Phase, Record, TokenSource};

    fn at(seconds: u64) -> Time {
        Time::default() + Duration::from_secs(seconds)
    }

    fn phase() -> PhaseProgress {
        let plan = PhasePlan {
            phase: Phase::Measure,
            origin: at(0),
            began: at(0),
            expected_requests: Some(400),
            plan: Plan { early_stop: true, ..Plan::default() },
        };
        let slos = ["success_rate>=99%", "ttft_ms.p90<=500"].map(|text| text.parse().unwrap());
        PhaseProgress::new(&plan, &slos)
    }

    fn answered(end_time_ms: f64, ttft_ms: f64, cached: u32) -> Record {
        Record {
            attempt: 1,
            end_time_ms,
            ttft_ms: Some(ttft_ms),
            tpot_ms: Some(8.0),
            output_num_chunks: Some(50),
            last_token_ms: Some(ttft_ms + 400.0),
            token_source: Some(TokenSource::Server),
            input_num_tokens: Some(1000),
            cached_tokens: Some(cached),
            output_num_tokens: Some(50),
            ..Record::default()
        }
    }

    fn screen(phase: &PhaseProgress) -> String {
        let mut rows = vec![phase.position()];
        rows.extend(lines(phase).iter().map(|line| format!("{:<12}{}", line.label, line.text)));
        rows.join("\n")
    }

    #[test]
    fn before_the_first_answer_nothing_is_made_up() {
        let mut phase = phase();
        phase.in_flight = 8;
        phase.set_time(at(1));
        insta::assert_snapshot!(screen(&phase));
    }

    /// Ten requests a second are quick and hit. From 10 s on, five a second are slow and miss.
    #[test]
    fn a_server_that_slows_down_fails_and_falls_silent() {
        let mut phase = phase();
        for step in 1..=100 {
            phase.add(&answered(100.0 * f64::from(step), 50.0, 900), false);
        }
        for step in 1..=50 {
            phase.add(
                &answered(10_000.0 + 200.0 * f64::from(step), 600.0 + f64::from(step), 100),
                false,
            );
        }
        let error = Some("HTTP 503: no\nreplica is ready".into());
        phase.add(
            &Record { outcome: Outcome::HttpError, error, ..answered(20_000.0, 0.0, 0) },
            true,
        );
        phase.in_flight = 8;
        phase.trouble = Some(Trouble::Silent { since: at(20) });
        phase.set_time(at(23));
        insta::assert_snapshot!(screen(&phase));
    }
}
