//! What to run next, when this run did not pin the capacity down.

use super::capacity::Capacity;
use super::request::AuditedRequests;
use crate::analysis::statistic::mean;
use crate::records::{Fields, Run};

/// How far to aim beyond a bound that stands alone.
const LEAP: f64 = 4.0;
/// The open conversations are to take this many times the cache, so that about half of them miss.
const OVERFILL: f64 = 2.0;
/// Most requests must be later turns, which alone tell of the capacity.
const REQUESTS_PER_OPEN: u64 = 5;
const FEWEST_REQUESTS: u64 = 200;
/// Random sampling spreads the reuse distances only if most open conversations are idle.
const OPEN_PER_CLIENT: u64 = 8;
const AMPLE_SECONDS: f64 = 3600.0;

pub struct NextRun {
    pub open_conversations: u64,
    /// The `-k`, with the other flags that it needs under this run's clients, input and limits.
    pub flags: String,
}

/// Only a closed loop that has a `-k` gets a suggestion.
pub fn suggest(run: &Run, requests: &AuditedRequests, capacity: &Capacity) -> Option<NextRun> {
    let is_closed_loop =
        run.info.offered.is_none() && run.info.settings.max_active_conversations.is_some();
    if !is_closed_loop || capacity.capacity_tokens.is_some() {
        return None;
    }
    let size = likely_size(capacity, run.info.server.cache.capacity_tokens)?;
    let open = (OVERFILL * size / room_of_conversation(requests)?).ceil() as u64;
    let open_conversations = open.max(machines(run));
    Some(NextRun { open_conversations, flags: flags(open_conversations, run) })
}

fn likely_size(capacity: &Capacity, stated: Option<u64>) -> Option<f64> {
    let Capacity { capacity_min_tokens: min, capacity_max_tokens: max, .. } = *capacity;
    let guess = match (min, max) {
        (Some(min), Some(max)) => (min as f64 * max as f64).sqrt(),
        (Some(min), None) => min as f64 * LEAP,
        (None, Some(max)) => max as f64 / LEAP,
        (None, None) => return None,
    };
    let bounds = min.unwrap_or(0)..=max.unwrap_or(u64::MAX);
    Some(stated.filter(|stated| bounds.contains(stated)).map_or(guess, |stated| stated as f64))
}

/// The mean room of an open conversation. It is None if no turn reuses its history.
fn room_of_conversation(requests: &AuditedRequests) -> Option<f64> {
    let mut histories = Vec::new();
    for request in requests.iter().filter(|request| request.record().turn() > 1) {
        if let Some(ideal) = request.ideal_hit()
            && ideal.tokens > request.input() / 4
        {
            histories.push(f64::from(ideal.tokens));
        }
    }
    mean(&histories)
}

/// Each shard needs a client and a conversation of its own.
fn machines(run: &Run) -> u64 {
    run.parts.len().max(1) as u64
}

fn flags(open: u64, run: &Run) -> String {
    let settings = &run.info.settings;
    let mut flags = Vec::new();
    let clients = (open / OPEN_PER_CLIENT).max(machines(run));
    if settings.num_clients > Some(clients as usize) {
        flags.push(format!("-p {clients}"));
    }
    flags.push(format!("-k {open} --conversation-sampling random"));
    // The input may be too short, and the conversations must share nothing to fill their room.
    flags.push("--repeat --cache-isolation conversation".into());
    let requests = (REQUESTS_PER_OPEN * open).max(FEWEST_REQUESTS);
    // A run that was much like this one lacked only the requests.
    let was_alike = settings
        .max_active_conversations
        .is_some_and(|earlier| (open / 2..=2 * open).contains(&(earlier as u64)));
    let sent = if was_alike { run.records.len() as u64 } else { 0 };
    flags.push(format!("-n {}", requests.max(2 * sent)));
    // There is no telling how long those requests will take, so their count has to end the run.
    if settings.duration.is_some_and(|seconds| seconds < AMPLE_SECONDS) {
        flags.push(format!("--duration {AMPLE_SECONDS}s"));
    }
    flags.join(" ")
}
