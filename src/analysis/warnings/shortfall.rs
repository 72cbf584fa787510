//! Warnings that the server met less load than was asked for.

use super::totals::runtime_sec;
use super::warnings::Evidence;
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Reason, Status};

/// With any of these, a run that meets its targets does not show that the server holds its load.
pub const NOT_SUSTAINED: [WarningCode; 5] = [
    WarningCode::ShorterRun,
    WarningCode::BriefArrivals,
    WarningCode::RampUnfinished,
    WarningCode::MostlyIdle,
    WarningCode::RatesOverstated,
];

pub fn fewer_requests(Evidence { run, summary, .. }: &Evidence) -> Option<Warning> {
    let asked = summary.settings.max_num_requests.filter(|_| {
        summary.status == Status::Complete && summary.ending.reason != Reason::DurationReached
    })?;
    let (asked, whose) = match summary.shard {
        Some(shard) => (shard.share(asked as usize) as u64, " of this shard"),
        None => (asked, if summary.shards.is_empty() { "" } else { ", each shard for its share" }),
    };
    let sent = run.records.iter().filter(|record| record.is_measured_turn()).count() as u64;
    let message = format!(
        "-n asked for {}{whose}, but the input ran out after {}. Use a larger input, and mind \
         that a failed request ends its conversation.",
        counted(asked, "request"),
        grouped(sent)
    );
    (sent < asked).then(|| Warning::new(WarningCode::FewerRequests, message))
}

pub fn shorter_run(Evidence { summary, measured, .. }: &Evidence) -> Option<Warning> {
    let message = format!(
        "--duration asked for {} s, but the input ran out after {:.1} s. Use a larger input, or \
         --repeat.",
        summary.settings.duration?,
        runtime_sec(measured)?
    );
    matches!(summary.ending.reason, Reason::InputExhausted | Reason::EarlyStop)
        .then(|| Warning::new(WarningCode::ShorterRun, message))
}

pub fn requests_queued(evidence: &Evidence) -> Option<Warning> {
    /// Above the time that it takes to learn of a free place.
    const QUEUED_MS: f64 = 5.0;
    let message = format!(
        "-p or -k held back {}, so the server met less than the timetable's load. TTFT leaves \
         that wait out: read ttft_from_due_ms, or lift the limit.",
        evidence.share_that(|record| record.queued_ms > Some(QUEUED_MS))?
    );
    Some(Warning::new(WarningCode::RequestsQueued, message))
}

pub fn arrivals_unserved(Evidence { summary, .. }: &Evidence) -> Option<Warning> {
    let arrivals = summary.load.arrivals.as_ref().filter(|arrivals| arrivals.unserved > 0)?;
    let message = format!(
        "{} of {} were still held back when the run ended. They count as misses for SLOs and \
         goodput, and are in no other figure. Lift -p or -k, or lower the rate.",
        grouped(arrivals.unserved),
        counted(arrivals.offered, "arrival")
    );
    Some(Warning::new(WarningCode::ArrivalsUnserved, message))
}

/// A queue that is given no time to grow hides a rate that the server can't hold.
pub fn brief_arrivals(Evidence { run, summary, measured, .. }: &Evidence) -> Option<Warning> {
    let (rate, offered) = (summary.settings.arrival_rate?, run.info.offered?);
    let seconds = (offered.arrivals as f64 / rate).max(offered.last_sec - offered.first_sec);
    let runtime = runtime_sec(measured)?;
    let advice = match summary.ending.reason {
        Reason::CountReached => "Raise -n, or give --duration in its place.",
        Reason::DurationReached => "Raise --duration.",
        _ => "Use a larger input, or --repeat with --duration.",
    };
    let message = format!(
        "The conversations arrived within about {seconds:.2} s of a run of {runtime:.2} s, so \
         this was a burst and no steady rate. {advice}"
    );
    (summary.status == Status::Complete && seconds < runtime / 2.0)
        .then(|| Warning::new(WarningCode::BriefArrivals, message))
}

pub fn ramp_unfinished(Evidence { summary, measured, .. }: &Evidence) -> Option<Warning> {
    let (ramp, runtime) = (summary.settings.ramp_up?, runtime_sec(measured)?);
    let message = format!(
        "The run lasted {runtime:.1} s of a --ramp-up of {ramp} s, and may never have reached its \
         load. Use a shorter ramp, or a longer run."
    );
    let is_over_early = runtime < ramp
        && summary.status == Status::Complete
        && summary.ending.reason != Reason::DurationReached;
    is_over_early.then(|| Warning::new(WarningCode::RampUnfinished, message))
}

pub fn mostly_idle(Evidence { summary, measured, .. }: &Evidence) -> Option<Warning> {
    let (duration, runtime) = (summary.settings.duration?, runtime_sec(measured)?);
    let message = format!(
        "Requests spanned only {runtime:.2} s of the {duration} s of --duration. Rates go by that \
         span, and so are too high for the whole. Use a longer run, or shorter pauses."
    );
    (summary.ending.reason == Reason::DurationReached && runtime < duration / 2.0)
        .then(|| Warning::new(WarningCode::MostlyIdle, message))
}

/// The runtime is that of the successes, which shrinks if the server stops answering in time.
pub fn rates_overstated(Evidence { summary, measured, .. }: &Evidence) -> Option<Warning> {
    const LEAST_COVERED: f64 = 0.8;
    let starts = measured.iter().filter_map(|record| record.start_time_ms);
    let sending = (starts.clone().reduce(f64::max)? - starts.reduce(f64::min)?) / 1e3;
    let runtime = summary.runtime_sec?;
    let message = format!(
        "Requests were sent for {sending:.2} s, but those that succeeded span only {runtime:.2} s. \
         Rates go by that span, and so are too high: {:.2} requests a second succeeded over the \
         whole. Mend the failures or lower the load, or judge the run by --goodput.",
        summary.requests.ok as f64 / sending
    );
    (runtime < LEAST_COVERED * sending).then(|| Warning::new(WarningCode::RatesOverstated, message))
}
