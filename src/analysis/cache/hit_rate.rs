//! The share of input tokens that hit the cache, and the share that could have.

use super::request::AuditedRequest;
use crate::analysis::totals::share_of_sums;

/// The hit rate of those requests for which the server counted cached tokens.
pub fn hit_rate<'a>(requests: impl Iterator<Item = AuditedRequest<'a>>) -> Option<f64> {
    share_of_sums(requests.filter_map(|request| Some((request.cached()?, request.input()))))
}

/// The hit rate that a cache which forgets nothing would have had.
pub fn ideal_hit_rate<'a>(requests: impl Iterator<Item = AuditedRequest<'a>>) -> Option<f64> {
    share_of_sums(
        requests.filter_map(|request| Some((request.ideal_hit()?.tokens, request.input()))),
    )
}
