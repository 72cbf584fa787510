//! SGLang.

use serde_json::Value;

use super::reset_method::{ResetDepth, ResetMethod, ResetRequest};
use super::spec::{EngineSpec, MetricsSpec};
use super::version_page::{VersionPage, stated_count, stated_text};
use crate::server::metric::{Metric, Readings};
use crate::server::prometheus::PrometheusPage;
use crate::server::stated_cache::StatedCache;

pub const ENGINE: EngineSpec = EngineSpec {
    name: "sglang",
    owned_by: "sglang",
    is_simulated: false,
    version_path: "/server_info",
    read_version_page: Some(read_server_info),
    default_block_size: None,
    metrics_path: "/metrics",
    metrics: MetricsSpec { names: METRIC_NAMES, adjust: Some(add_offload_hits), read_cache: None },
    reset: ResetMethod { send: reset, hint: "stop other clients of the server" },
    splits_tiers: true,
    cached_tokens_advice: "Start SGLang with --enable-cache-report.",
};

const CACHED_TOKENS: &str = "sglang:cached_tokens";

const METRIC_NAMES: &[(Metric, &str)] = &[
    (Metric::PromptTokens, "sglang:prompt_tokens"),
    (Metric::HitTokens, CACHED_TOKENS),
    (Metric::Preemptions, "sglang:num_retracted_requests"),
    (Metric::KvUsage, "sglang:token_usage"),
    (Metric::Running, "sglang:num_running_reqs"),
    (Metric::Waiting, "sglang:num_queue_reqs"),
];

fn read_server_info(json: &Value) -> VersionPage {
    let cache = StatedCache {
        block_size: stated_count(&json["page_size"]),
        capacity_tokens: json["max_total_num_tokens"].as_u64(),
        value_type: stated_text(&json["kv_cache_dtype"]),
        slots: None,
    };
    VersionPage { cache, ..VersionPage::default() }
}

/// SGLang has one metric for the hits of all tiers, and tells the tiers apart by a label.
fn add_offload_hits(page: &PrometheusPage, readings: &mut Readings) {
    for sample in page.samples(CACHED_TOKENS) {
        let tier = sample.label("cache_source").unwrap_or("");
        if tier.starts_with("host") || tier.starts_with("storage") {
            *readings.entry(Metric::OffloadHitTokens).or_default() += sample.value;
        }
    }
}

pub fn reset(request: &ResetRequest) -> Result<(), String> {
    request.post("/flush_cache?timeout=10")?;
    if request.depth == ResetDepth::AllTiers {
        // The server refuses this where it has no storage tier to clear.
        let _ = request.pages.post("/hicache/storage-backend/clear");
    }
    Ok(())
}
