//! Warnings that the server was not there all the time.

use super::summarized_run::SummarizedRun;
use crate::analysis::{InterruptionKind, Summary};
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};

pub fn server_outage(SummarizedRun { run, .. }: &SummarizedRun) -> Option<Warning> {
    let outages = &run.info.interruptions.outages;
    let times = outages.iter().map(|outage| (outage.start_ms / 1e3, outage.duration_ms() / 1e3));
    let message = format!(
        "The server was away {}. Rates include that time, and TTFT leaves it out: read \
         ttft_from_due_ms. Look in the server's log, and run again for steady figures.",
        describe(times.collect())?
    );
    Some(Warning::new(WarningCode::ServerOutage, message))
}

pub fn server_restarted(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let message = format!(
        "The server was restarted, and was down {}. Its cache was then empty, which lowers the \
         hit rate. Those misses count as `restarted`, and not as evictions.",
        describe(times_of(summary, InterruptionKind::Restarted))?
    );
    Some(Warning::new(WarningCode::ServerRestarted, message))
}

pub fn server_stalled(SummarizedRun { summary, .. }: &SummarizedRun) -> Option<Warning> {
    let message = format!(
        "The server stalled {}: it held requests and sent no output. That lowers the rates, and \
         shows in the longest times but hardly in the percentiles. Look in the server's log.",
        describe(times_of(summary, InterruptionKind::Stalled))?
    );
    Some(Warning::new(WarningCode::ServerStalled, message))
}

fn times_of(summary: &Summary, kind: InterruptionKind) -> Vec<(f64, f64)> {
    let of_kind = summary.interruptions.iter().filter(|own| own.kind == kind);
    of_kind.map(|own| (own.start_sec, own.duration_sec)).collect()
}

/// Each time is a start and a duration, in seconds. Returns None if there is none.
fn describe(times: Vec<(f64, f64)>) -> Option<String> {
    let (start, _) = *times.first()?;
    let total: f64 = times.iter().map(|(_, duration)| duration).sum();
    if times.len() == 1 {
        return Some(format!("for {total:.1} s, from {start:.1} s into the run"));
    }
    let count = counted(times.len(), "time");
    Some(format!("{count} and for {total:.1} s in all, first at {start:.1} s into the run"))
}
