//! Whether B is worse than A by more than a limit.

use serde::Serialize;

use super::change::{Change, ChangeVerdict};
use crate::analysis::figure::Figure;

/// The figures that a regression is judged by, unless others are asked for.
const USUALLY_JUDGED: [&str; 2] = ["ttft_ms.p50", "latency_ms.p50"];
const SUCCESS_RATE: &str = "success_rate";

#[derive(Serialize)]
pub struct Gate {
    /// The share of A by which a figure may get worse.
    pub limit: f64,
    pub passed: bool,
    /// The figures that were looked at, beside the success rate.
    pub judged: Vec<String>,
    /// The figures that got worse by more than the limit.
    pub regressed: Vec<String>,
    /// The figures that have no interval. They fail the gate, as they could never be found worse.
    pub unknown: Vec<String>,
}

impl Gate {
    /// Judges the changes in the `asked` figures, or in the usual ones if none are asked for.
    pub(super) fn judge(limit: f64, changes: &[Change], asked: &[Figure]) -> Self {
        let mut judged: Vec<String> = if asked.is_empty() {
            USUALLY_JUDGED.map(String::from).to_vec()
        } else {
            asked.iter().map(Figure::name).collect()
        };

        let mut regressed = Vec::new();
        let mut unknown = Vec::new();
        for change in changes.iter().filter(|change| judged.contains(&change.metric)) {
            let is_over_limit = change.change.is_none_or(|share| share.abs() > limit);
            match change.verdict {
                ChangeVerdict::Worse if is_over_limit => regressed.push(change.metric.clone()),
                ChangeVerdict::Unknown => unknown.push(change.metric.clone()),
                _ => {}
            }
        }

        // A failed request is in no pair, so a side could otherwise pass by losing its slowest.
        let has_lost_requests = changes.iter().any(|change| {
            change.metric == SUCCESS_RATE && change.change.is_some_and(|share| share < -limit)
        });
        if has_lost_requests && !regressed.iter().any(|name| name == SUCCESS_RATE) {
            regressed.push(SUCCESS_RATE.into());
        }

        // Runs without streaming have no TTFT, so one of the usual figures is enough to judge by.
        if asked.is_empty() && unknown.len() < judged.len() {
            judged.retain(|name| !unknown.contains(name));
            unknown.clear();
        }
        Self {
            limit,
            passed: regressed.is_empty() && unknown.is_empty(),
            judged,
            regressed,
            unknown,
        }
    }
}
