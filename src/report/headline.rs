//! The few lines that most readers come for.

use super::findings;
use super::format::{UNKNOWN, figure, figure_or, percent, sparkline};
use crate::analysis::{Clock, FailureGroup, Load, SloVerdict, Summary, Window};
use crate::base::text::{counted, excerpt, grouped};
use crate::records::{Mismatch, Settings, Status, Verification};

/// Labels with their text. A label may be empty, for a line that continues the one above.
pub fn lines(summary: &Summary) -> Vec<(&'static str, String)> {
    let mut lines = Vec::from_iter(super::shards::about(summary));
    if let Some(window) = summary.windows.first().filter(|window| window.num_requests > 0) {
        if window.warmup_percent > 0.0 {
            lines.push((
                "Window",
                format!("without the first {}% of requests", window.warmup_percent),
            ));
        }
        lines.push(("Throughput", throughput(window)));
        lines.extend(input_split(window).map(|text| ("", text)));
        lines.extend(goodput(window, &summary.settings).map(|text| ("Goodput", text)));
        lines.extend(load(&summary.load));
        let from_due = summary.load.arrivals.as_ref().map(|_| ("  from due", "ttft_from_due_ms"));
        let spreads = [("TTFT", "ttft_ms")]
            .into_iter()
            .chain(from_due)
            .chain([("TPOT", "tpot_ms"), ("Latency", "latency_ms")]);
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
    lines.extend(summary.slos.iter().map(|verdict| ("SLO", slo(verdict))));
    let label = match summary.status {
        Status::Complete => "Ended",
        Status::Interrupted => "Interrupted",
        Status::Failed => "Failed",
    };
    lines.push((label, summary.ending.message.clone()));
    lines.extend(client(summary).map(|text| ("Client", text)));
    if !summary.warnings.is_empty() {
        let codes: Vec<&str> = summary.warnings.iter().map(|warning| warning.code.into()).collect();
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

fn input_split(window: &Window) -> Option<String> {
    let parts = [
        window
            .uncached_tokens_per_sec
            .map(|rate| format!("{} uncached input tokens/s", figure(rate))),
        window.cached_tokens_per_sec.map(|rate| format!("{} cached", figure(rate))),
        window
            .weighted_tokens_per_sec
            .map(|rate| format!("{} weighted tokens/s in all", figure(rate))),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(", ")).filter(|text| !text.is_empty())
}

fn goodput(window: &Window, settings: &Settings) -> Option<String> {
    let (rate, share) =
        (figure_or(window.goodput_per_sec, UNKNOWN), percent(window.goodput_share?));
    Some(format!("{rate} requests/s: {share} met {}", settings.goodput.as_ref()?))
}

fn load(load: &Load) -> Vec<(&'static str, String)> {
    let arrivals = load.arrivals.as_ref().map(|arrivals| {
        let counts = format!("{} of {}", grouped(arrivals.achieved), grouped(arrivals.offered));
        let text = match [arrivals.offered_per_sec, arrivals.achieved_per_sec]
            .map(|rate| rate.map(figure))
        {
            [Some(offered), Some(achieved)] => {
                format!("{offered} conversations/s offered, {achieved} achieved ({counts})")
            }
            _ => format!("{counts} conversations began"),
        };
        ("Arrivals", text)
    });
    let in_flight = load.mean_concurrency.zip(load.peak_concurrency).map(|(mean, peak)| {
        let over_time =
            sparkline(&Vec::from_iter(load.timeline.iter().map(|step| step.concurrency)));
        (
            "In flight",
            format!("{} on average, {} at most  {over_time}", figure(mean), grouped(peak)),
        )
    });
    arrivals.into_iter().chain(in_flight).collect()
}

fn slo(verdict: &SloVerdict) -> String {
    format!("{} {}: {}", pass_or_fail(verdict.passed), verdict.slo, slo_value(verdict))
}

pub fn slo_value(verdict: &SloVerdict) -> String {
    let shown = |value: f64| {
        if (0.1..1.0).contains(&value) { format!("{value:.4}") } else { figure(value) }
    };
    verdict.value.map_or_else(|| verdict.reason.clone().unwrap_or_default(), shown)
}

pub fn pass_or_fail(passed: bool) -> &'static str {
    if passed { "pass" } else { "FAIL" }
}

fn spread(window: &Window, metric: &str) -> String {
    let shown = |name| Some(format!("{name} {} ms", figure(window.metric(metric)?.get(name)?)));
    let figures: Vec<String> = ["p50", "p90", "p99", "max"].into_iter().filter_map(shown).collect();
    if figures.is_empty() { UNKNOWN.to_owned() } else { figures.join(", ") }
}

pub fn failure(group: &FailureGroup) -> String {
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
