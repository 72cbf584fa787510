//! The few lines that most readers come for.

use super::format::{UNKNOWN, figure, figure_or, nearly_none_or_all, percent, sparkline};
use super::line::{LabelledLine, Tone};
use super::{course, findings, value, words};
use crate::analysis::{
    Clock, FailureCause, FailureGroup, LoadSummary, SloVerdict, Summary, Window,
};
use crate::base::text::{counted, excerpt, grouped};
use crate::records::{Mismatch, Settings, Status, Verification};

pub const SIMULATED: &str =
    "The server is simulated: these figures show convbench at work, and no real model or hardware.";
const MISMATCH_HINT: &str = "Concurrency can change answers by itself, so verify at the -p that saved \
                             the file. `convbench determinism` tests the cache alone.";
const MOST_EXAMPLE_CHARS: usize = 160;

/// The window that the headline describes. It is the least trimmed one, unless that is empty.
pub fn main_window(summary: &Summary) -> Option<&Window> {
    summary.windows.first().filter(|window| window.num_requests > 0)
}

pub fn lines(summary: &Summary) -> Vec<LabelledLine> {
    let mut lines = Vec::new();
    if let Some(line) = shards_line(summary) {
        lines.push(line);
    }
    if let Some(window) = main_window(summary) {
        add_rates(&mut lines, summary, window);
        for (label, metric) in time_metrics(summary) {
            lines.push(LabelledLine::new(label, percentiles(window, metric)));
        }
        lines.extend(value::lines(window));
        for (index, finding) in findings::main_findings(&summary.cache).into_iter().enumerate() {
            let label = if index == 0 { "Cache" } else { "" };
            lines.push(LabelledLine::new(label, finding));
        }
    }
    add_totals(&mut lines, summary);
    lines.extend(course::preset(summary));
    add_checks(&mut lines, summary);
    add_ending(&mut lines, summary);
    lines
}

/// The throughput and the times, with each abbreviation spelled out.
pub fn speed_lines(summary: &Summary) -> Vec<LabelledLine> {
    let Some(window) = main_window(summary) else { return Vec::new() };
    let mut lines = vec![LabelledLine::new("Throughput", throughput(window))];
    for (label, metric) in time_metrics(summary) {
        let text = format!("{}  ({})", percentiles(window, metric), words::figure_label(metric));
        lines.push(LabelledLine::new(label, text));
    }
    lines
}

/// The label and the metric of each time that the headline gives.
fn time_metrics(summary: &Summary) -> Vec<(&'static str, &'static str)> {
    let mut metrics = vec![("TTFT", "ttft_ms")];
    if summary.load.arrivals.is_some() {
        metrics.push(("  from due", "ttft_from_due_ms"));
    }
    metrics.extend([("TPOT", "tpot_ms"), ("Latency", "latency_ms")]);
    metrics
}

fn shards_line(summary: &Summary) -> Option<LabelledLine> {
    if let Some(shard) = summary.shard
        && shard.count > 1
    {
        let text = format!(
            "{shard} alone. `convbench report` on the shards' folder merges them, audits the \
             cache and judges the SLOs"
        );
        return Some(LabelledLine::finding("Shard", text));
    }
    let skew = summary.shards.iter().filter_map(|shard| shard.start_skew_ms).reduce(f64::max)?;
    let text =
        format!("{} merged, which started at most {} ms late", summary.shards.len(), figure(skew));
    Some(LabelledLine::new("Shards", text))
}

/// Adds the throughput, and the load that it was reached under.
fn add_rates(lines: &mut Vec<LabelledLine>, summary: &Summary, window: &Window) {
    if let Some(text) = course::users(summary) {
        lines.push(LabelledLine::finding("Users", text));
    }
    if window.warmup_percent > 0.0 {
        let text = format!("without the first {}% of requests", window.warmup_percent);
        lines.push(LabelledLine::finding("Window", text));
    }
    lines.push(LabelledLine::new("Throughput", throughput(window)));
    if let Some(text) = input_split(window) {
        lines.push(LabelledLine::continued(text));
    }
    if let Some(text) = goodput(window, &summary.settings) {
        lines.push(LabelledLine::finding("Goodput", text));
    }
    if let Some(text) = arrivals(&summary.load) {
        lines.push(LabelledLine::finding("Arrivals", text));
    }
    if let Some(text) = in_flight(&summary.load) {
        lines.push(LabelledLine::new("In flight", text));
    }
}

/// Adds the counts of requests, failures and turns, the GPUs' memory, and the warm-up.
fn add_totals(lines: &mut Vec<LabelledLine>, summary: &Summary) {
    let text = format!(
        "{} sent, {} ok, {} failed",
        grouped(summary.requests.sent),
        grouped(summary.requests.ok),
        grouped(summary.requests.failed)
    );
    lines.push(LabelledLine::new("Requests", text));
    for group in &summary.failures {
        lines.push(LabelledLine::continued(failure(group)));
    }
    if let Some(text) = course::turns(&summary.ending) {
        lines.push(LabelledLine::new("Turns", text));
    }
    if let Some(text) = course::fitting(&summary.settings, &summary.input) {
        lines.push(LabelledLine::finding("Fitted", text));
    }
    if let Some(gpu) = &summary.gpu {
        let text = format!(
            "{} MiB at its peak, on {} of this machine",
            grouped(gpu.peak_memory_mib),
            counted(gpu.peak_memory_mib_by_gpu.len(), "GPU")
        );
        lines.push(LabelledLine::new("GPU memory", text));
    }
    if let Some(warmup) = &summary.warmup {
        let text = format!(
            "{} in {} s, not measured",
            counted(warmup.requests.sent, "request"),
            figure_or(warmup.runtime_sec, UNKNOWN)
        );
        lines.push(LabelledLine::new("Warm-up", text));
    }
}

/// Adds the results of `--verify-output` and of the SLOs.
fn add_checks(lines: &mut Vec<LabelledLine>, summary: &Summary) {
    if let Some(verification) = &summary.verification {
        lines.push(LabelledLine::finding("Verify", verification_result(verification)));
        for found in &verification.mismatches {
            lines.push(LabelledLine::continued(mismatch(found)));
        }
        if !verification.mismatches.is_empty() {
            lines.push(LabelledLine::continued(MISMATCH_HINT.into()));
        }
    }
    for verdict in &summary.slos {
        let text =
            format!("{} {}: {}", pass_or_fail(verdict.passed), verdict.slo, slo_value(verdict));
        let tone = if verdict.passed { Tone::Plain } else { Tone::Bad };
        lines.push(LabelledLine::new("SLO", text).with_tone(tone));
    }
}

/// Adds how the run ended, how well convbench kept up, and the warnings' codes.
fn add_ending(lines: &mut Vec<LabelledLine>, summary: &Summary) {
    // Any other ending is among the departures, which come first.
    if summary.status == Status::Complete {
        lines.push(LabelledLine::new("Ended", summary.ending.message.clone()));
    }
    if let Some(text) = client_health(summary) {
        lines.push(LabelledLine::new("Client", text));
    }
    if !summary.warnings.is_empty() {
        let codes: Vec<&str> = summary.warnings.iter().map(|warning| warning.code.into()).collect();
        lines.push(LabelledLine::new("Warnings", codes.join(", ")).with_tone(Tone::Doubtful));
    }
}

fn throughput(window: &Window) -> String {
    format!(
        "{} requests/s, {} output tokens/s, {} input tokens/s, over {} s",
        figure_or(window.requests_per_sec, UNKNOWN),
        figure_or(window.output_tokens_per_sec, UNKNOWN),
        figure_or(window.input_tokens_per_sec, UNKNOWN),
        figure_or(window.runtime_sec, UNKNOWN)
    )
}

/// Splits the input's throughput into uncached and cached tokens.
fn input_split(window: &Window) -> Option<String> {
    let mut parts = Vec::new();
    if let Some(rate) = window.uncached_tokens_per_sec {
        parts.push(format!("{} uncached input tokens/s", figure(rate)));
    }
    if let Some(rate) = window.cached_tokens_per_sec {
        parts.push(format!("{} cached", figure(rate)));
    }
    if let Some(rate) = window.weighted_tokens_per_sec {
        parts.push(format!("{} weighted tokens/s in all", figure(rate)));
    }
    if parts.is_empty() { None } else { Some(parts.join(", ")) }
}

fn goodput(window: &Window, settings: &Settings) -> Option<String> {
    let share = window.goodput_share?;
    let targets = settings.goodput.as_ref()?;
    let rate = figure_or(window.goodput_per_sec, UNKNOWN);
    Some(format!("{rate} requests/s: {} met {targets}", percent(share)))
}

fn arrivals(load: &LoadSummary) -> Option<String> {
    let arrivals = load.arrivals.as_ref()?;
    let counts = format!("{} of {}", grouped(arrivals.achieved), grouped(arrivals.offered));
    if let Some(offered) = arrivals.offered_per_sec
        && let Some(achieved) = arrivals.achieved_per_sec
    {
        return Some(format!(
            "{} conversations/s offered, {} achieved ({counts})",
            figure(offered),
            figure(achieved)
        ));
    }
    Some(format!("{counts} conversations began"))
}

fn in_flight(load: &LoadSummary) -> Option<String> {
    let mean = load.mean_concurrency?;
    let peak = load.peak_concurrency?;
    let over_time: Vec<f64> = load.timeline.iter().map(|step| step.concurrency).collect();
    Some(format!(
        "{} on average, {} at most  {}",
        figure(mean),
        grouped(peak),
        sparkline(&over_time)
    ))
}

fn percentiles(window: &Window, metric: &str) -> String {
    let Some(stats) = window.metric(metric) else { return UNKNOWN.to_owned() };
    let mut parts = Vec::new();
    for name in ["p50", "p90", "p99", "max"] {
        if let Some(ms) = stats.get(name) {
            parts.push(format!("{name} {} ms", figure(ms)));
        }
    }
    if parts.is_empty() { UNKNOWN.to_owned() } else { parts.join(", ") }
}

/// Gives the value that an SLO was judged on, or else the reason that it has none.
pub fn slo_value(verdict: &SloVerdict) -> String {
    let Some(value) = verdict.value else { return verdict.reason.clone().unwrap_or_default() };
    if let Some(share) = nearly_none_or_all(value) {
        return format!("{share:.5}");
    }
    // A share needs more decimals than `figure` gives, or 0.996 would read as 1.00.
    if (0.1..1.0).contains(&value) { format!("{value:.4}") } else { figure(value) }
}

pub fn pass_or_fail(passed: bool) -> &'static str {
    if passed { "pass" } else { "FAIL" }
}

pub fn failure(group: &FailureGroup) -> String {
    let mut text = format!("{} {}", grouped(group.count), group.outcome.name());
    if let Some(status) = group.http_status {
        text += &format!(" {status}");
    }
    match group.cause {
        Some(FailureCause::Context) => text += ", too long for the context (see --fit-context)",
        Some(FailureCause::Various) => text += " of various causes, such as",
        None => {}
    }
    let example = excerpt(group.example.as_deref().unwrap_or(""), MOST_EXAMPLE_CHARS);
    format!("{text}: {example}")
}

pub fn mismatch(mismatch: &Mismatch) -> String {
    format!(
        "{} turn {}, after {}: expected {:?}, received {:?}",
        mismatch.conversation_id,
        mismatch.turn,
        counted(mismatch.offset, "character"),
        mismatch.expected,
        mismatch.received
    )
}

fn verification_result(verification: &Verification) -> String {
    let compared = counted(verification.compared, "answer");
    if verification.passed() {
        return format!("passed: {compared} compared, all equal to the dataset's");
    }
    let differing = counted(verification.mismatches.len(), "conversation");
    let mut text = format!("FAILED: {compared} compared, {differing} with a mismatch");
    if verification.unchecked > 0 {
        text += &format!(", {} with nothing to compare", counted(verification.unchecked, "turn"));
    }
    text
}

fn client_health(summary: &Summary) -> Option<String> {
    let mut text = match summary.client.clock? {
        Clock::Kernel => "kernel receive stamps".to_owned(),
        Clock::Read => "clock read after each receive".to_owned(),
    };
    let lags = &summary.client.loop_lag_ms;
    if let Some(worst) = lags.iter().filter_map(|lag| lag.get("max")).reduce(f64::max) {
        let workers = counted(lags.len(), "worker");
        text += &format!("; {workers}, loop lag at most {} ms", figure(worst));
    }
    Some(text)
}

/// Describes the server in one line: where it is, and what it said of itself.
pub fn server(summary: &Summary) -> String {
    let url = &summary.settings.url;
    match summary.server.describe() {
        Some(description) => format!("{url}: {description}"),
        None => url.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failure_in_many_shows_in_the_value_of_an_slo() {
        let shown = |value: f64| {
            let slo = "success_rate>=100%".into();
            let value = Some(value);
            slo_value(&SloVerdict { slo, passed: false, value, reason: None, margin: None })
        };
        let one_failure = 1.0 / 30_000.0;
        assert_eq!(
            [0.0, one_failure, 0.996, 1.0 - one_failure, 1.0].map(shown),
            ["0", "0.00003", "0.9960", "0.99996", "1.00"]
        );
    }
}
