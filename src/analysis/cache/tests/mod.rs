//! The audit against caches that are simple enough to be plainly right, on virtual time.

mod builder;
mod counters;
mod kinds;
mod overload;
mod sizes;
mod verdicts;

use super::*;
use crate::records::{Fields, Record, Row, Run, Verdict};
use builder::{RunBuilder, chats};

#[track_caller]
fn assert_near(found: Option<f64>, truth: f64, share: f64) {
    assert!(
        found.is_some_and(|found| (found - truth).abs() <= share * truth),
        "{found:?} for {truth}"
    );
}

fn size(capacity: &Capacity) -> Option<f64> {
    capacity.capacity_tokens.map(|tokens| tokens as f64)
}

#[track_caller]
fn assert_bounds_hold(capacity: &Capacity, truth: u64) {
    let bounds = capacity.capacity_min_tokens.unwrap_or(0)
        ..=capacity.capacity_max_tokens.unwrap_or(u64::MAX);
    assert!(bounds.contains(&truth), "{bounds:?} for {truth}");
}

fn kind(cache: &Cache) -> Option<ModelKind> {
    cache.model.as_ref().map(|model| model.kind)
}

fn count(cache: &Cache, verdict: Verdict) -> u64 {
    cache.verdicts.get(&verdict).copied().unwrap_or(0)
}

fn audited(run: &mut Run) -> Cache {
    let (cache, fields) = audit(run);
    run.set_cache_fields(fields);
    cache
}
