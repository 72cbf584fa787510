//! What comparing the requests shows for each fix.

use std::collections::BTreeMap;

use super::causes::{Cause, Fix};
use super::example::Example;

/// A cause that costs less than this share of the input is not worth a change to an application.
pub const NOTABLE_SHARE: f64 = 0.005;

pub struct Evidence {
    pub cause: Cause,
    pub place: String,
    /// There is at least one.
    pub examples: Vec<Example>,
    /// The passages that the fix takes out of one text.
    pub moved_text: Vec<String>,
    pub requests: usize,
    /// The text that would be lost to this cause if it were the only one. It shows a cause that
    /// another hides, whose fix gains nothing by itself.
    pub lost_bytes: u64,
}

#[derive(Default)]
pub struct AllEvidence(pub BTreeMap<Fix, Evidence>);

impl AllEvidence {
    /// Counts one more request. `describe` gives the place and the example, if it is the first.
    pub fn add(&mut self, fix: Fix, lost_bytes: u64, describe: impl FnOnce() -> (String, Example)) {
        let evidence = self.0.entry(fix).or_insert_with(|| {
            let (place, example) = describe();
            Evidence {
                cause: fix.cause(),
                place,
                examples: vec![example],
                moved_text: Vec::new(),
                requests: 0,
                lost_bytes: 0,
            }
        });
        evidence.requests += 1;
        evidence.lost_bytes += lost_bytes;
    }
}
