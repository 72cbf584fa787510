//! What to run next, when this run did not straddle the capacity.

use super::capacity::Capacity;
use super::request::AuditedRequest;
use crate::analysis::statistic::median;
use crate::records::Run;

/// For most requests to be later turns, which alone tell of the capacity.
const REQUESTS_PER_OPEN: u64 = 4;
const FEWEST_REQUESTS: u64 = 100;
const AMPLE_SECONDS: f64 = 3600.0;

/// The `-k` that would bring the reuse distances to a capacity that the run did not straddle.
/// Distances grow in step with it.
pub fn open_conversations(
    requests: &[AuditedRequest],
    capacity: &Capacity,
    stated: Option<u64>,
    open: usize,
) -> Option<u64> {
    /// How far to go beyond a lone bound.
    const LEAP: f64 = 4.0;
    let reuses_history = |request: &&AuditedRequest| {
        request.record.turn > 1
            && request
                .ideal_hit
                .as_ref()
                .is_some_and(|ideal_hit| ideal_hit.tokens > request.input / 4)
    };
    let later_turns = requests.iter().filter(reuses_history);
    let typical = median(
        later_turns
            .filter_map(|request| Some(request.ideal_hit.as_ref()?.distance()? as f64))
            .collect(),
    )?;
    let Capacity {
        capacity_tokens: None, capacity_min_tokens: min, capacity_max_tokens: max, ..
    } = *capacity
    else {
        return None;
    };
    let guess = match (min.map(|min| min as f64), max.map(|max| max as f64)) {
        (Some(min), Some(max)) => (min * max).sqrt().max(max / LEAP),
        (Some(min), None) => min * LEAP,
        (None, Some(max)) => max / LEAP,
        (None, None) => return None,
    };
    let stated = stated.filter(|&stated| min < Some(stated) && max.is_none_or(|max| stated <= max));
    Some((open as f64 * stated.map_or(guess, |stated| stated as f64) / typical).round().max(1.0)
        as u64)
}

/// Each shard needs a client and a conversation of its own.
pub fn machines(run: &Run) -> u64 {
    run.parts.len().max(1) as u64
}

/// The flags that make that `-k` work with this run's clients, input and limits.
pub fn flags(open: u64, run: &Run) -> String {
    let (settings, fewest_clients) = (&run.info.settings, machines(run));
    let requests = (REQUESTS_PER_OPEN * open).max(FEWEST_REQUESTS);
    // Without conversations to spare, a run stops when the first one ends.
    let is_input_short = (run.info.input.conversations as u64) < 2 * open;
    let is_cut_short = settings.max_num_requests.is_some_and(|most| most < requests);
    // There is no telling how long those requests will take, so their count has to end the run.
    let is_timed = settings.duration.is_some_and(|seconds| seconds < AMPLE_SECONDS);
    // Random sampling spreads the distances only if most open conversations are idle.
    let has_too_many_clients = settings.num_clients > Some((open / 2).max(fewest_clients) as usize);
    let flags = [
        has_too_many_clients.then(|| format!("-p {}", (open / 4).max(fewest_clients))),
        Some(format!("-k {open} --conversation-sampling random")),
        is_input_short.then(|| "--repeat --cache-isolation conversation".into()),
        (is_input_short || is_cut_short || is_timed).then(|| format!("-n {requests}")),
        is_timed.then(|| format!("--duration {AMPLE_SECONDS}s")),
    ];
    Vec::from_iter(flags.into_iter().flatten()).join(" ")
}
