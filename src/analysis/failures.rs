//! Failed requests, grouped by kind.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::base::failure::Outcome;
use crate::records::Record;

#[derive(Serialize)]
pub struct FailureGroup {
    pub outcome: Outcome,
    pub http_status: Option<u16>,
    pub count: u64,
    /// The first one's message.
    pub example: Option<String>,
}

/// The most frequent first. The status tells kinds apart only where it is the failure.
pub fn group(records: &[&Record]) -> Vec<FailureGroup> {
    let mut groups = BTreeMap::new();
    for record in records.iter().filter(|record| !record.is_ok()) {
        let (outcome, http_status) =
            (record.outcome, record.http_status.filter(|_| record.outcome == Outcome::HttpError));
        let first =
            || FailureGroup { outcome, http_status, count: 0, example: record.error.clone() };
        groups.entry((outcome, http_status)).or_insert_with(first).count += 1;
    }
    let mut groups: Vec<FailureGroup> = groups.into_values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    groups
}
