//! LMCache, which is not an engine but a cache tier behind one. It has metrics of its own.

use super::spec::MetricsSpec;
use crate::server::metric::Metric;

pub const METRICS: MetricsSpec = MetricsSpec::from_names(&[
    (Metric::LmcacheRequestedTokens, "lmcache:num_requested_tokens"),
    (Metric::LmcacheRequestedTokens, "lmcache_mp_lookup_requested_tokens"),
    (Metric::LmcacheHitTokens, "lmcache:num_hit_tokens"),
    (Metric::LmcacheHitTokens, "lmcache_mp_lookup_hit_tokens"),
]);
