//! Telling a restart from an outage that left the server as it was.

use std::collections::HashMap;

use crate::records::{Facts, Fields, Interval, RecordTable, Row, Run, ScrapeSeries};

/// A turn that hits this share of the previous turn's prompt has found it whole, but for a block.
const SURVIVING_SHARE: f64 = 0.9;

/// Requests that were sent after each of these times met a new cache. They ascend.
pub fn restart_times_ms(run: &Run) -> Vec<f64> {
    find(run).iter().map(|restart| restart.start_ms).collect()
}

pub fn find(run: &Run) -> Vec<Interval> {
    let outages = &run.info.interruptions.outages;
    let new_processes = process_changes(run);
    let names_process = run.scrapes.iter().any(|scrape| scrape.process_start.is_some());
    let mut restarts = Vec::new();
    for outage in outages {
        let is_restart = if names_process {
            new_processes.iter().any(|change| change.overlaps(outage))
        } else {
            has_lost_cache(&run.records, outage)
        };
        if is_restart {
            restarts.push(*outage);
        }
    }
    // A restart can go unnoticed by the clients, as when they all think meanwhile.
    for change in new_processes {
        if !restarts.iter().any(|restart| restart.overlaps(&change)) {
            restarts.push(change);
        }
    }
    restarts.sort_by(|a, b| a.start_ms.total_cmp(&b.start_ms));
    restarts
}

/// The times between two readings of a metrics page that came from different processes.
fn process_changes(run: &Run) -> Vec<Interval> {
    let mut changes = Vec::new();
    for series in ScrapeSeries::all(&run.scrapes) {
        for pair in series.scrapes.windows(2) {
            // A router's page shows several processes in one reading, which takes no time.
            let interval = Interval { start_ms: pair[0].time_ms, end_ms: pair[1].time_ms };
            if let (Some(before), Some(after)) = (pair[0].process_start, pair[1].process_start)
                && after > before
                && interval.duration_ms() > 0.0
            {
                changes.push(interval);
            }
        }
    }
    changes
}

/// Whether turns hit their histories before the outage, and none did across it.
fn has_lost_cache(records: &RecordTable, outage: &Interval) -> bool {
    let is_before = |record: Row| record.began_ms() < outage.start_ms;
    let mut previous_turns: HashMap<&str, Row> = HashMap::new();
    let mut has_hit_before = false;
    let mut has_missed_across = false;
    for record in records.iter().filter(|record| record.is_ok()) {
        let Some(previous) = previous_turns.insert(record.conversation_id(), record) else {
            continue;
        };
        let Some(history) = previous.server_input() else { continue };
        let cached = record.cached_tokens().unwrap_or(0);
        let has_hit = f64::from(cached) >= SURVIVING_SHARE * f64::from(history);
        if is_before(record) {
            has_hit_before |= has_hit;
        } else if is_before(previous) {
            if has_hit {
                return false;
            }
            has_missed_across = true;
        }
    }
    has_hit_before && has_missed_across
}
