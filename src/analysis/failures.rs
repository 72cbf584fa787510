//! Failed requests, grouped by kind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::failure::Outcome;
use crate::records::Record;

#[derive(Serialize)]
pub struct FailureGroup {
    pub outcome: Outcome,
    pub http_status: Option<u16>,
    pub count: u64,
    /// The message of the group's first failure.
    pub example: Option<String>,
}

/// Groups the failures among the records, with the most frequent kind first.
pub fn group(records: &[&Record]) -> Vec<FailureGroup> {
    let mut groups = BTreeMap::new();
    for record in records.iter().filter(|record| !record.is_ok()) {
        let outcome = record.outcome;
        // The status tells kinds of failure apart only where the status itself is the failure.
        let http_status = if outcome == Outcome::HttpError { record.http_status } else { None };
        let group = groups.entry((outcome, http_status)).or_insert_with(|| FailureGroup {
            outcome,
            http_status,
            count: 0,
            example: record.error.clone(),
        });
        group.count += 1;
    }
    let mut groups: Vec<FailureGroup> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}
