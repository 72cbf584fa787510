//! When each request met the server's cache, and which replica's cache that was.

use std::collections::BTreeMap;

use crate::base::failure::Outcome;
use crate::prefix::{Path, Prefixes};
use crate::records::{Facts, Fields, Row};

/// A replica header with more values than this names requests, and not replicas.
pub const MOST_REPLICAS: usize = 1024;

/// What stands for the time at which a request was admitted, which no server reports as such.
#[derive(Clone, Copy, PartialEq)]
pub enum AdmissionClue {
    /// This keeps the order of admissions wherever an engine prefills in that order.
    FirstToken,
    /// The server's queue time leaves out any wait in front of its scheduler.
    QueueTime,
}

/// One request as the cache sees it. Times are in milliseconds from the start of the run.
#[derive(Clone, Copy)]
pub struct Visit {
    pub path: Path,
    pub sent: f64,
    /// When the request looked into the cache and took its room.
    pub admitted: f64,
    /// When the prompt had been computed, or None if there is no sign that it ever was.
    pub computed: Option<f64>,
    pub ended: f64,
    /// Without a stream, `computed` is only the end, and the answer grew from the admission on.
    pub is_streamed: bool,
    /// Whether the server turned the request away, or never got it.
    pub was_refused: bool,
    /// The tokens that the request held at its end. The text of its answer may spell another number.
    pub final_tokens: u32,
    /// The server's count of cached tokens.
    pub hit: Option<u32>,
}

impl Visit {
    /// Returns None if the request was not sent, or if its prompt is unknown.
    pub fn of(
        record: Row,
        hit: Option<u32>,
        prefixes: &Prefixes,
        clue: AdmissionClue,
    ) -> Option<Self> {
        let mut path = prefixes.path(record.conversation_id(), record.turn())?;
        let sent = record.start_time_ms()?;
        if !record.is_ok() {
            path.answered = path.prompt;
        }
        let computed = match record.ttft_ms() {
            Some(ttft) => Some(sent + ttft),
            None if record.is_ok() => Some(record.end_time_ms()),
            None => None,
        };
        let final_tokens = match record.output_num_tokens() {
            // The last token of an answer is never fed back to the model.
            Some(output) if record.is_ok() && record.has_usage() => {
                prefixes.length(path.prompt).saturating_add(output.saturating_sub(1))
            }
            _ => prefixes.length(path.answered),
        };
        let is_streamed = record.ttft_ms().is_some();
        let mut admitted = computed.unwrap_or(sent);
        if let Some(queue_ms) = record.server_queue_ms()
            && (clue == AdmissionClue::QueueTime || !is_streamed)
        {
            admitted = admitted.min(sent + queue_ms);
        }
        Some(Self {
            is_streamed,
            path,
            sent,
            admitted,
            computed,
            ended: record.end_time_ms(),
            was_refused: matches!(record.outcome(), Outcome::HttpError | Outcome::ConnectError),
            final_tokens,
            hit,
        })
    }
}

/// Groups the places in `records` by the cache that they met. A restart makes a new one of each
/// replica's. `restarts_ms` ascend.
pub fn group_by_cache(records: &[Row], restarts_ms: &[f64]) -> Vec<Vec<usize>> {
    let names: Vec<_> = records.iter().map(|record| record.replica()).collect();
    split_at_restarts(group_by_replica(&names), records, restarts_ms)
}

/// Cuts each replica's places in `records` into those of each of its lives.
pub fn split_at_restarts(
    replicas: Vec<Vec<usize>>,
    records: &[Row],
    restarts_ms: &[f64],
) -> Vec<Vec<usize>> {
    let mut caches = Vec::new();
    for places in replicas {
        let mut by_life = vec![Vec::new(); restarts_ms.len() + 1];
        for place in places {
            let sent_ms = records[place].began_ms();
            by_life[restarts_ms.partition_point(|&restart| restart <= sent_ms)].push(place);
        }
        caches.extend(by_life.into_iter().filter(|places| !places.is_empty()));
    }
    caches
}

/// Groups the places in `names` by replica. They are all one group unless several replicas answered.
fn group_by_replica(names: &[Option<&str>]) -> Vec<Vec<usize>> {
    let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
    for (place, name) in names.iter().enumerate() {
        if let Some(name) = name {
            by_name.entry(name).or_default().push(place);
        }
    }
    if (2..=MOST_REPLICAS).contains(&by_name.len()) {
        by_name.into_values().collect()
    } else {
        vec![(0..names.len()).collect()]
    }
}
