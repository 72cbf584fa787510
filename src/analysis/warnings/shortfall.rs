//! Warnings that the server met less load than was asked for.

use super::summarized_run::SummarizedRun;
use crate::analysis::totals::{ends_in_failure, longer_sending_sec, runtime_sec};
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Facts, Fields, Reason, Row, Status};

/// With any of these warnings, a run that meets its targets does not show that the server can
/// sustain its load.
pub const NOT_SUSTAINED: [WarningCode; 6] = [
    WarningCode::NoSteadyState,
    WarningCode::ShorterRun,
    WarningCode::BriefArrivals,
    WarningCode::RampUnfinished,
    WarningCode::MostlyIdle,
    WarningCode::RatesOverstated,
];

pub fn run_unfinished(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    if summary.ending.reason != Reason::Unfinished || !summary.shards.is_empty() {
        return None;
    }
    let message = "The run did not finish, so these figures cover only what it had written. Those \
                   that need the tokenizer may be unknown. Run it again for complete figures.";
    Some(Warning::new(WarningCode::RunUnfinished, message))
}

pub fn conversations_abandoned(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let turns = summary.ending.turns_abandoned.filter(|&turns| turns > 0)?;
    let message = format!(
        "Failures ended {}, so {} never left. Later turns have the longest prompts, so the load \
         was lighter than planned. Mend the cause of the failures, or allow --max-retries.",
        counted(summary.ending.conversations_abandoned?, "conversation"),
        counted(turns, "later turn")
    );
    Some(Warning::new(WarningCode::ConversationsAbandoned, message))
}

pub fn warmup_failed(SummarizedRun { run, summary, .. }: &SummarizedRun) -> Option<Warning> {
    let answered = summary.warmup.as_ref()?.requests.ok;
    let warmup: Vec<Row> = run.records.iter().filter(|record| !record.is_measured()).collect();
    let tried = warmup.iter().filter(|record| record.attempt() == 1).count() as u64;
    if tried <= answered {
        return None;
    }
    let first_error = warmup.iter().find_map(|record| record.error())?;
    if !summary.settings.warmup_step {
        let message = format!(
            "{} failed while the cache was being filled, so some users started with a cold one. The \
             first error was: {first_error}",
            counted(tried - answered, "request")
        );
        return Some(Warning::new(WarningCode::WarmupFailed, message));
    }
    let message = format!(
        "{} got no first answer in the warm-up, and had to be left out of the run. The first \
         error was: {first_error}",
        counted(tried - answered, "conversation")
    );
    Some(Warning::new(WarningCode::WarmupFailed, message))
}

pub fn fewer_requests(SummarizedRun { run, summary, .. }: &SummarizedRun) -> Option<Warning> {
    if summary.status != Status::Complete || summary.ending.reason == Reason::DurationReached {
        return None;
    }
    let mut asked = summary.settings.max_num_requests?;
    let mut whose = "";
    if let Some(shard) = summary.shard {
        asked = shard.share(asked as usize) as u64;
        whose = " of this shard";
    } else if !summary.shards.is_empty() {
        whose = ", each shard for its share";
    }
    let sent = run.records.iter().filter(|record| record.is_measured_turn()).count() as u64;
    if sent >= asked {
        return None;
    }
    let message = format!(
        "-n asked for {}{whose}, but the input ran out after {}. Use a larger input, and mind \
         that a failed request ends its conversation.",
        counted(asked, "request"),
        grouped(sent)
    );
    Some(Warning::new(WarningCode::FewerRequests, message))
}

pub fn shorter_run(SummarizedRun { summary, measured, .. }: &SummarizedRun) -> Option<Warning> {
    if !matches!(summary.ending.reason, Reason::InputExhausted | Reason::EarlyStop) {
        return None;
    }
    let duration = summary.settings.duration?;
    let runtime = runtime_sec(measured)?;
    let message = format!(
        "--duration asked for {duration} s, but the input ran out after {runtime:.1} s. Use a \
         larger input, or --repeat with --cache-isolation conversation."
    );
    Some(Warning::new(WarningCode::ShorterRun, message))
}

pub fn requests_queued(summarized: &SummarizedRun) -> Option<Warning> {
    /// This is longer than a waiting request takes to learn of a free place.
    const QUEUED_MS: f64 = 5.0;
    let queued = summarized.successes_where(|record| record.queued_ms() > Some(QUEUED_MS))?;
    let message = format!(
        "-p or -k held back {queued}, so the server met less than the timetable's load. TTFT \
         leaves that wait out: read ttft_from_due_ms, or lift the limit."
    );
    Some(Warning::new(WarningCode::RequestsQueued, message))
}

pub fn arrivals_unserved(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let arrivals = summary.load.arrivals.as_ref()?;
    if arrivals.unserved == 0 {
        return None;
    }
    let message = format!(
        "{} of {} were still held back when the run ended. They count as misses for SLOs and \
         goodput, and are in no other figure. Lift -p or -k, or lower the rate.",
        grouped(arrivals.unserved),
        counted(arrivals.offered, "arrival")
    );
    Some(Warning::new(WarningCode::ArrivalsUnserved, message))
}

/// A queue that is given no time to grow hides a rate that the server can't sustain.
pub fn brief_arrivals(summarized: &SummarizedRun) -> Option<Warning> {
    let SummarizedRun { run, summary, measured, .. } = summarized;
    let rate = summary.settings.arrival_rate?;
    let offered = run.info.offered?;
    let seconds = (offered.arrivals as f64 / rate).max(offered.last_sec - offered.first_sec);
    let runtime = runtime_sec(measured)?;
    let is_burst = summary.status == Status::Complete && seconds < runtime / 2.0;
    if !is_burst {
        return None;
    }
    let advice = match summary.ending.reason {
        Reason::CountReached => "Raise -n, or give --duration in its place.",
        Reason::DurationReached => "Raise --duration.",
        _ => "Use a larger input, or --repeat with --duration.",
    };
    let message = format!(
        "The conversations arrived within about {seconds:.2} s of a run of {runtime:.2} s, so \
         this was a burst and no steady rate. {advice}"
    );
    Some(Warning::new(WarningCode::BriefArrivals, message))
}

pub fn ramp_unfinished(SummarizedRun { summary, measured, .. }: &SummarizedRun) -> Option<Warning> {
    let ramp = summary.settings.ramp_up?;
    let runtime = runtime_sec(measured)?;
    let is_over_early = runtime < ramp
        && summary.status == Status::Complete
        && summary.ending.reason != Reason::DurationReached;
    if !is_over_early {
        return None;
    }
    let message = format!(
        "The run lasted {runtime:.1} s of a --ramp-up of {ramp} s, and may never have reached its \
         load. Use a shorter ramp, or a longer run."
    );
    Some(Warning::new(WarningCode::RampUnfinished, message))
}

pub fn mostly_idle(SummarizedRun { summary, measured, .. }: &SummarizedRun) -> Option<Warning> {
    let duration = summary.settings.duration?;
    let runtime = runtime_sec(measured)?;
    // After a failure, the clients were not idle but waiting for the server.
    let was_cut_off =
        summary.ending.reason == Reason::DurationReached && !ends_in_failure(measured);
    if !was_cut_off || runtime >= duration / 2.0 {
        return None;
    }
    let message = format!(
        "Requests spanned only {runtime:.2} s of the {duration} s of --duration. Rates go by that \
         span, and so are too high for the whole. Use a longer run, or shorter pauses."
    );
    Some(Warning::new(WarningCode::MostlyIdle, message))
}

pub fn rates_overstated(summarized: &SummarizedRun) -> Option<Warning> {
    let SummarizedRun { run, summary, measured, .. } = summarized;
    let runtime = summary.runtime_sec?;
    let sending = longer_sending_sec(run, measured, runtime)?;
    let message = format!(
        "The load lasted {sending:.2} s, but the requests that succeeded span only {runtime:.2} s. \
         Rates go by that span, and so are too high: {:.2} requests a second succeeded over the \
         whole. Mend the failures or lower the load, or judge the run by --goodput.",
        summary.requests.ok as f64 / sending
    );
    Some(Warning::new(WarningCode::RatesOverstated, message))
}
