//! LMCache, which is not an engine but a cache tier behind one. It has metrics of its own.

use super::spec::MetricsSpec;
use crate::server::metric::Metric;

/// Inside an engine's process, each tensor-parallel worker counts the same tokens.
pub const METRICS: MetricsSpec =
    MetricsSpec { copy_labels: |_| &["worker_id"], ..MetricsSpec::from_names(METRIC_NAMES) };

const METRIC_NAMES: &[(Metric, &str)] = &[
    (Metric::LmcacheRequestedTokens, "lmcache:num_requested_tokens"),
    (Metric::LmcacheRequestedTokens, "lmcache_mp_lookup_requested_tokens"),
    (Metric::LmcacheHitTokens, "lmcache:num_hit_tokens"),
    (Metric::LmcacheHitTokens, "lmcache_mp_lookup_hit_tokens"),
];
