//! Failed requests, grouped by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::failure::Outcome;
use crate::dialect::{is_context_overflow, room_for_answer};
use crate::records::{Facts, Fields, Row};

/// Messages that quote their requests would otherwise make a group each.
const MOST_GROUPS_OF_A_KIND: usize = 4;
/// Messages that agree in this many of their first words have one cause.
const WORDS_COMPARED: usize = 8;

#[derive(Serialize)]
pub struct FailureGroup {
    pub outcome: Outcome,
    pub http_status: Option<u16>,
    /// It is None where the example says all that is known.
    pub cause: Option<FailureCause>,
    pub count: u64,
    /// The message of one of the group's failures.
    pub example: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    /// The request was too long for the server's context, however the server worded that.
    Context,
    /// The group holds several causes that were too rare for groups of their own.
    Various,
}

/// Groups the failures among the records, with the most frequent cause first.
pub fn group(records: &[Row]) -> Vec<FailureGroup> {
    let mut kinds: BTreeMap<_, BTreeMap<String, FailureGroup>> = BTreeMap::new();
    for record in records.iter().filter(|record| !record.is_ok()) {
        let outcome = record.outcome();
        // The status tells kinds of failure apart only where the status itself is the failure.
        let http_status = if outcome == Outcome::HttpError { record.http_status() } else { None };
        let message = record.error().unwrap_or("");
        let (key, cause) = if is_context_overflow(message) {
            ("context".to_owned(), Some(FailureCause::Context))
        } else {
            (wording(message), None)
        };
        let new = FailureGroup { outcome, http_status, cause, count: 0, example: None };
        let group = kinds.entry((outcome, http_status)).or_default().entry(key).or_insert(new);
        group.count += 1;
        // A message about `min_tokens` hides its cause, so any other makes a better example.
        if group.example.as_deref().is_none_or(|example| room_for_answer(example).is_some()) {
            group.example = record.error().map(str::to_owned);
        }
    }

    let mut groups = Vec::new();
    for of_kind in kinds.into_values() {
        groups.extend(with_rarest_together(of_kind.into_values().collect()));
    }
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

/// The start of a message, without the words that hold a number or an id.
fn wording(message: &str) -> String {
    let words = message.split_whitespace().filter(|word| !word.contains(char::is_numeric));
    words.take(WORDS_COMPARED).collect::<Vec<_>>().join(" ")
}

fn with_rarest_together(mut groups: Vec<FailureGroup>) -> Vec<FailureGroup> {
    if groups.len() > MOST_GROUPS_OF_A_KIND {
        groups.sort_by_key(|group| Reverse(group.count));
        let rarest: u64 = groups.drain(MOST_GROUPS_OF_A_KIND..).map(|group| group.count).sum();
        let last = &mut groups[MOST_GROUPS_OF_A_KIND - 1];
        last.count += rarest;
        last.cause = Some(FailureCause::Various);
    }
    groups
}
