//! The few lines that most readers come for.

use super::findings;
use super::format::{UNKNOWN, figure, figure_or};
use crate::analysis::{Clock, FailureGroup, Summary, Window};
use crate::base::text::{counted, excerpt, grouped};
use crate::records::{Mismatch, Status, Verification};

/// Labels with their text. A label may be empty, for a line that continues the one above.
pub fn lines(summary: &Summary) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    if let Some(window) = summary.windows.first().filter(|window| window.num_requests > 0) {
        if window.warmup_percent > 0.0 {
            lines.push((
                "Window",
                format!("without the first {}% of requests", window.warmup_percent),
            ));
        }
        lines.push(("Throughput", throughput(window)));
        let spreads = [("TTFT", "ttft_ms"), ("TPOT", "tpot_ms"), ("Latency", "latency_ms")];
        lines.extend(spreads.map(|(label, metric)| (label, spread(window, metric))));
        let findings = findings::main_findings(&summary.cache).into_iter();
        lines.extend(["Cache"].into_iter().chain(std::iter::repeat("")).zip(findings));
    }
    let requests = &summary.requests;
    let [sent, ok, failed] = [requests.sent, requests.ok, requests.failed].map(grouped);
    lines.push(("Requests", format!("{sent} sent, {ok} ok, {failed} failed")));
    lines.extend(summary.failures.iter().map(|group| ("", failure(group))));
    if let Some(gpu) = &summary.gpu {
        let gpus = counted(gpu.peak_memory_mib_by_gpu.len(), "GPU");
        lines.push((
            "GPU memory",
            format!("{} MiB at its peak, on {gpus} of this machine", grouped(gpu.peak_memory_mib)),
        ));
    }
    if let Some(warmup) = &summary.warmup {
        let seconds = figure_or(warmup.runtime_sec, UNKNOWN);
        lines.push((
            "Warm-up",
            format!("{} in {seconds} s, not measured", counted(warmup.requests.sent, "request")),
        ));
    }
    if let Some(verification) = &summary.verification {
        lines.push(("Verify", verdict(verification)));
        lines.extend(verification.mismatches.iter().map(|found| ("", mismatch(found))));
    }
    let label = match summary.status {
        Status::Complete => "Ended",
        Status::Interrupted => "Interrupted",
        Status::Failed => "Failed",
    };
    lines.push((label, summary.ending.message.clone()));
    lines.extend(client(summary).map(|text| ("Client", text)));
    if !summary.warnings.is_empty() {
        let codes: Vec<&str> =
            summary.warnings.iter().map(|warning| warning.code.as_str()).collect();
        lines.push(("Warnings", codes.join(", ")));
    }
    lines
}

fn throughput(window: &Window) -> String {
    let rates = [
        window.requests_per_sec,
        window.output_tokens_per_sec,
        window.input_tokens_per_sec,
        window.runtime_sec,
    ];
    let [requests, output, input, seconds] = rates.map(|rate| figure_or(rate, UNKNOWN));
    format!(
        "{requests} requests/s, {output} output tokens/s, {input} input tokens/s, over {seconds} s"
    )
}

fn spread(window: &Window, metric: &str) -> String {
    let shown = |name| Some(format!("{name} {} ms", figure(window.metric(metric)?.get(name)?)));
    let figures: Vec<String> = ["p50", "p90", "p99", "max"].into_iter().filter_map(shown).collect();
    if figures.is_empty() { UNKNOWN.to_owned() } else { figures.join(", ") }
}

fn failure(group: &FailureGroup) -> String {
    let status = group.http_status.map_or(String::new(), |status| format!(" {status}"));
    let example = excerpt(group.example.as_deref().unwrap_or(""), 160);
    format!("{} {}{status}: {example}", grouped(group.count), group.outcome.name())
}

pub fn mismatch(found: &Mismatch) -> String {
    let place = format!(
        "{} turn {}, after {}",
        found.conversation_id,
        found.turn,
        counted(found.offset, "character")
    );
    format!("{place}: expected {:?}, received {:?}", found.expected, found.received)
}

fn verdict(verification: &Verification) -> String {
    let compared = counted(verification.compared, "answer");
    if verification.passed() {
        return format!("passed: {compared} compared, all equal to the dataset's");
    }
    let differing = counted(verification.mismatches.len(), "conversation");
    let unchecked = match verification.unchecked {
        0 => String::new(),
        count => format!(", {} with nothing to compare", counted(count, "turn")),
    };
    format!("FAILED: {compared} compared, {differing} with a mismatch{unchecked}")
}

fn client(summary: &Summary) -> Option<String> {
    let clock = match summary.client.clock? {
        Clock::Kernel => "kernel receive stamps",
        Clock::Read => "clock read after each receive",
    };
    let lags = &summary.client.loop_lag_ms;
    let worst = lags.iter().filter_map(|lag| lag.get("max")).reduce(f64::max);
    Some(match worst {
        Some(worst) => format!(
            "{clock}; {}, loop lag at most {} ms",
            counted(lags.len(), "worker"),
            figure(worst)
        ),
        None => clock.to_owned(),
    })
}

/// The server as one line: where it is, and what it said of itself.
pub fn server(summary: &Summary) -> String {
    let about = summary.server.describe().map_or(String::new(), |about| format!(": {about}"));
    format!("{}{about}", summary.settings.url)
}

pub const SIMULATED: &str =
    "The server is simulated: these figures show convbench at work, and no real model or hardware.";
