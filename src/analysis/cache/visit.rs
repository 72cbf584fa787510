//! When each request met the server's cache, and which replica's cache that was.

use std::collections::BTreeMap;

use crate::analysis::totals::ReportedCounts;
use crate::base::failure::Outcome;
use crate::base::packed::Packed;
use crate::prefix::{Path, Prefixes};
use crate::records::{Facts, Fields, RecordTable, Row};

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

/// The visits of a run's records. Each is worked out when it is needed, since all together would take
/// as much room as the records.
pub struct Visits<'a> {
    pub prefixes: &'a Prefixes,
    records: &'a RecordTable,
    reported: ReportedCounts,
    clue: AdmissionClue,
    /// Each record has its conversation's place among the prefixes', counted from 1. It has 0 if it
    /// was not sent, or if its prompt is unknown.
    conversations: Packed,
}

impl<'a> Visits<'a> {
    pub fn new(records: &'a RecordTable, prefixes: &'a Prefixes, clue: AdmissionClue) -> Self {
        let mut conversations = Packed::default();
        for record in records.iter().filter(|record| record.start_time_ms().is_some()) {
            if let Some((place, _, paths)) =
                prefixes.conversations.get_full(record.conversation_id())
                && (1..=paths.len()).contains(&(record.turn() as usize))
            {
                conversations.set(record.index(), place as u64 + 1);
            }
        }
        Self { prefixes, records, reported: ReportedCounts::of(records), clue, conversations }
    }

    pub fn has(&self, index: usize) -> bool {
        self.conversations.get(index) > 0
    }

    /// The indexes of the records that have a visit.
    pub fn indexes(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.records.len()).filter(|&index| self.has(index))
    }

    /// The record must have a visit.
    pub fn path(&self, index: usize) -> Path {
        let paths = &self.prefixes.conversations[self.conversations.get(index) as usize - 1];
        paths[self.records.row(index).turn() as usize - 1]
    }

    /// The record must have a visit.
    pub fn get(&self, index: usize) -> Visit {
        let Self { prefixes, clue, .. } = *self;
        let record = self.records.row(index);
        let mut path = self.path(index);
        let sent = record.began_ms();
        if !record.is_ok() {
            path.answered = path.prompt;
        }
        let computed = computed_ms(record);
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
        Visit {
            is_streamed,
            path,
            sent,
            admitted: admitted.max(sent),
            computed,
            ended: record.end_time_ms(),
            was_refused: matches!(record.outcome(), Outcome::HttpError | Outcome::ConnectError),
            final_tokens,
            hit: self.reported.cached_of(record),
        }
    }
}

/// When the request's prompt had been computed, or None if there is no sign that it ever was.
pub fn computed_ms(record: Row) -> Option<f64> {
    match record.ttft_ms() {
        Some(ttft) => Some(record.began_ms() + ttft),
        None if record.is_ok() => Some(record.end_time_ms()),
        None => None,
    }
}

/// Groups these indexes of records by the cache that they met, and keeps their order. A restart makes
/// a new one of each replica's. `restarts_ms` ascend.
pub fn group_by_cache(
    indexes: Vec<usize>,
    records: &RecordTable,
    restarts_ms: &[f64],
) -> Vec<Vec<usize>> {
    split_at_restarts(group_by_replica(indexes, records), records, restarts_ms)
}

/// Cuts each replica's indexes of records into those of each of its lives.
pub fn split_at_restarts(
    replicas: Vec<Vec<usize>>,
    records: &RecordTable,
    restarts_ms: &[f64],
) -> Vec<Vec<usize>> {
    let mut caches = Vec::new();
    for indexes in replicas {
        let mut by_life = vec![Vec::new(); restarts_ms.len() + 1];
        for index in indexes {
            let sent_ms = records.row(index).began_ms();
            by_life[restarts_ms.partition_point(|&restart| restart <= sent_ms)].push(index);
        }
        caches.extend(by_life.into_iter().filter(|indexes| !indexes.is_empty()));
    }
    caches
}

/// They are all one group unless several replicas answered.
fn group_by_replica(indexes: Vec<usize>, records: &RecordTable) -> Vec<Vec<usize>> {
    let mut by_name = BTreeMap::<&str, Vec<usize>>::new();
    for &index in &indexes {
        if let Some(name) = records.row(index).replica() {
            by_name.entry(name).or_default().push(index);
        }
    }
    if (2..=MOST_REPLICAS).contains(&by_name.len()) {
        by_name.into_values().collect()
    } else {
        vec![indexes]
    }
}
