//! The cache audit in plain sentences.

mod capacity;
mod details;
mod hits;
mod method;

pub use capacity::{capacity_text, estimated_capacity};
pub use details::forfeits;
pub use method::method;

use crate::analysis::Cache;

/// Says what most readers come for: how much could have hit, how much did, why the two differ,
/// and how large the cache is.
pub fn main_findings(cache: &Cache) -> Vec<String> {
    let mut findings = vec![hits::hit_rates(cache)];
    findings.extend(explanations(cache));
    findings
}

/// Gives the main findings that follow the hit rates.
pub fn explanations(cache: &Cache) -> Vec<String> {
    let findings = [
        hits::difference_from_ideal(cache),
        hits::pointer_to_diagnosis(cache),
        capacity::estimated_capacity(cache),
        capacity::sufficient_capacity(cache),
        details::routing(cache),
    ];
    findings.into_iter().flatten().chain(details::lower_tiers(cache)).collect()
}

/// Gives the findings that the headline has no room for.
pub fn further_findings(cache: &Cache) -> Vec<String> {
    let mut findings = forfeits(cache);
    let details = [details::token_cost(cache), details::counters(cache)];
    findings.extend(details.into_iter().flatten());
    findings.extend(method(cache));
    findings
}
