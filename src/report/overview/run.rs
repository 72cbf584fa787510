//! The overview of one run.

use super::{Overview, Tile, VerdictWord, met_or_missed, tested};
use crate::analysis::{Summary, Window};
use crate::base::text::{counted, grouped};
use crate::records::Status;
use crate::report::format::{UNKNOWN, figure, figure_or, percent, percent_or};
use crate::report::line::{LabelledLine, Tone};
use crate::report::{course, findings, headline, words};

/// The summary's detail has the rest of the failures and the targets.
const MOST_FAILURE_GROUPS: usize = 3;
const MOST_TARGETS: usize = 4;

impl Overview {
    pub fn of_run(summary: &Summary) -> Self {
        let subject = tested::subject(&[summary]);
        Self {
            title: match &summary.settings.name {
                Some(name) if !subject.starts_with(name) => format!("{name}: {subject}"),
                _ => subject,
            },
            is_simulated: summary.server.simulated,
            tested: tested::lines(&[summary]),
            verdict: verdict(summary),
            tiles: tiles(summary),
            findings: run_findings(summary),
            warnings: summary.warnings.clone(),
        }
    }
}

fn verdict(summary: &Summary) -> LabelledLine {
    let ending = summary.ending.message.trim_end_matches('.');
    match summary.status {
        Status::Complete => {}
        Status::Interrupted => {
            return VerdictWord::Stopped.before(format!("The run was interrupted: {ending}."));
        }
        Status::Failed => {
            return VerdictWord::BrokeOff.before(format!("The run failed: {ending}."));
        }
    }

    let mut sentences = check_sentences(summary);
    let has_checks = !sentences.is_empty();
    let has_failures = summary.requests.failed > 0;
    if has_failures {
        sentences.push(format!("{}, and the times leave them out.", failed_count(summary)));
        if !summary.slos.is_empty() {
            sentences.push("A target counts them as the slowest.".into());
        }
    } else if !has_checks {
        sentences.push(speed_sentence(summary));
    }
    match summary.warnings.len() {
        0 => {}
        1 => sentences.push("Read the warning before you rely on this.".into()),
        count => sentences.push(format!("Read the {count} warnings before you rely on this.")),
    }

    let word = if !summary.passed_checks() {
        VerdictWord::Fail
    } else if has_failures || !summary.warnings.is_empty() {
        VerdictWord::Doubtful
    } else if has_checks {
        VerdictWord::Pass
    } else {
        VerdictWord::Ok
    };
    word.before(sentences.join(" "))
}

/// Says how the SLOs and `--verify-output` came out.
fn check_sentences(summary: &Summary) -> Vec<String> {
    let mut sentences = Vec::new();
    let num_missed = summary.slos.iter().filter(|verdict| !verdict.passed).count();
    match summary.slos.as_slice() {
        [] => {}
        [only] => {
            let verb = if only.passed { "met" } else { "missed" };
            sentences
                .push(format!("The server {verb} the target: {}.", words::target_result(only)));
        }
        [_, _] if num_missed == 0 => sentences.push("The server met both targets.".into()),
        all if num_missed == 0 => {
            sentences.push(format!("The server met all {} targets.", all.len()))
        }
        all => {
            let mut text = format!("The server missed {num_missed} of {} targets", all.len());
            if num_missed == 1
                && let Some(missed) = all.iter().find(|verdict| !verdict.passed)
            {
                text += &format!(", which was: {}", words::target(&missed.slo));
            }
            sentences.push(text + ".");
        }
    }
    if summary.is_close_call() {
        let text = "Another run could end the other way, and a longer one would be surer.";
        sentences.push(text.into());
    }
    match &summary.verification {
        Some(verification) if verification.passed() => {
            sentences.push("Every answer equals the dataset's.".into());
        }
        Some(_) => sentences.push("The answers do not all equal the dataset's.".into()),
        None => {}
    }
    sentences
}

fn failed_count(summary: &Summary) -> String {
    let requests = &summary.requests;
    format!("{} of {} failed", grouped(requests.failed), counted(requests.sent, "request"))
}

fn speed_sentence(summary: &Summary) -> String {
    let mut text = match summary.requests.sent {
        0 => return "No request was sent.".into(),
        1 => return "The one request succeeded.".into(),
        sent => format!("All {} succeeded", counted(sent, "request")),
    };
    if let Some(window) = headline::main_window(summary) {
        if let Some(rate) = window.requests_per_sec {
            text += &format!(", at {} a second", figure(rate));
        }
        if let Some(ms) = statistic(window, "ttft_ms", "p90") {
            text += &format!(", and nine in ten got their first token within {} ms", figure(ms));
        }
    }
    text + "."
}

/// What went wrong comes first.
fn run_findings(summary: &Summary) -> Vec<LabelledLine> {
    let is_finding = |line: &LabelledLine| line.is_finding;
    let mut lines = target_lines(summary);
    lines.extend(failure_lines(summary));
    lines.extend(course::departures(summary).into_iter().filter(is_finding));
    if headline::main_window(summary).is_some() {
        lines.push(LabelledLine::new("Cache", findings::main_findings(&summary.cache).join("\n")));
    }
    lines.extend(headline::lines(summary).into_iter().filter(is_finding));
    lines
}

/// Lists the targets, with those that were missed first. The verdict has a complete run's only one.
fn target_lines(summary: &Summary) -> Vec<LabelledLine> {
    let mut lines = Vec::new();
    if summary.slos.len() > 1 || summary.status != Status::Complete {
        let mut verdicts: Vec<_> = summary.slos.iter().collect();
        verdicts.sort_by_key(|verdict| verdict.passed);
        for verdict in verdicts.iter().take(MOST_TARGETS) {
            lines.push(met_or_missed(verdict.passed, words::target_result(verdict)));
        }
        if verdicts.len() > MOST_TARGETS {
            let others = counted(verdicts.len() - MOST_TARGETS, "more target");
            lines.push(LabelledLine::continued(format!("and {others}, in the report's details")));
        }
    }
    // The other figures are of the least trimmed window, and would seem to contradict the targets.
    if let [_, .., most_trimmed] = summary.windows.as_slice()
        && !summary.slos.is_empty()
    {
        let percent = most_trimmed.warmup_percent;
        let text = format!("targets are judged without the first {percent}% of requests");
        lines.push(LabelledLine::new("Window", text));
    }
    lines
}

fn failure_lines(summary: &Summary) -> Vec<LabelledLine> {
    if summary.requests.failed == 0 {
        return Vec::new();
    }
    let mut lines = vec![LabelledLine::new("Failures", failed_count(summary)).with_tone(Tone::Bad)];
    for group in summary.failures.iter().take(MOST_FAILURE_GROUPS) {
        lines.push(LabelledLine::continued(headline::failure(group)).with_tone(Tone::Bad));
    }
    let others: u64 = summary.failures.iter().skip(MOST_FAILURE_GROUPS).map(|own| own.count).sum();
    if others > 0 {
        lines.push(LabelledLine::continued(format!("{} of other causes", grouped(others))));
    }
    lines
}

fn statistic(window: &Window, metric: &str, name: &str) -> Option<f64> {
    window.metric(metric)?.get(name)
}

fn tiles(summary: &Summary) -> Vec<Tile> {
    let Some(window) = headline::main_window(summary) else { return Vec::new() };
    let mut tiles = vec![
        Tile {
            label: "Output tokens a second".into(),
            figure: figure_or(window.output_tokens_per_sec, UNKNOWN),
            remark: format!("{} requests a second", figure_or(window.requests_per_sec, UNKNOWN)),
        },
        time_tile(window, "ttft_ms"),
        time_tile(window, "tpot_ms"),
        Tile {
            label: "Input tokens that hit the cache".into(),
            figure: percent_or(summary.cache.hit_rate, UNKNOWN),
            remark: match summary.cache.ideal_hit_rate {
                Some(ideal) => format!("{} could have", percent(ideal)),
                None => String::new(),
            },
        },
    ];
    if summary.requests.failed > 0 {
        let failed = Tile {
            label: "Failed requests".into(),
            figure: grouped(summary.requests.failed),
            remark: format!("of {}", grouped(summary.requests.sent)),
        };
        tiles.insert(0, failed);
    }
    tiles
}

fn time_tile(window: &Window, metric: &str) -> Tile {
    Tile {
        label: words::capitalized(&words::figure_label(&format!("{metric}.p50"))),
        figure: match statistic(window, metric, "p50") {
            Some(ms) => words::figure_value(metric, ms),
            None => UNKNOWN.into(),
        },
        remark: match statistic(window, metric, "p90") {
            Some(ms) => format!("nine in ten within {}", words::figure_value(metric, ms)),
            None => String::new(),
        },
    }
}
