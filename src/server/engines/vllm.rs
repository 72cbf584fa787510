//! vLLM.

use super::reset_method::{ResetDepth, ResetMethod, ResetRequest};
use super::spec::{EngineSpec, EvictionUnit, MetricsSpec, TokenizeMethod};
use crate::server::metric::{Metric, Readings};
use crate::server::prometheus::{PrometheusPage, PrometheusSample};
use crate::server::stated_cache::StatedCache;

pub const ENGINE: EngineSpec = EngineSpec {
    name: "vllm",
    owned_by: "vllm",
    metrics_mark: None,
    is_simulated: false,
    is_lenient: true,
    shortens_answers: true,
    version_path: "/version",
    read_version_page: None,
    default_block_size: None,
    metrics_path: "/metrics",
    metrics: MetricsSpec {
        adjust: Some(add_connector_hits),
        read_cache: Some(read_cache_config),
        ..MetricsSpec::from_names(METRIC_NAMES)
    },
    reset: ResetMethod { send: reset, hint: "start vLLM with VLLM_SERVER_DEV_MODE=1" },
    detail_fields: None,
    tokenize: Some(TokenizeMethod::Tokenize),
    eviction: EvictionUnit::Block,
    cached_tokens_advice: "Start vLLM with --enable-prompt-tokens-details.",
};

const CONNECTOR_HITS: &str = "vllm:external_prefix_cache_hits";

const METRIC_NAMES: &[(Metric, &str)] = &[
    (Metric::PromptTokens, "vllm:prefix_cache_queries"),
    (Metric::PromptTokens, "vllm:gpu_prefix_cache_queries"),
    (Metric::HitTokens, "vllm:prefix_cache_hits"),
    (Metric::HitTokens, "vllm:gpu_prefix_cache_hits"),
    (Metric::Preemptions, "vllm:num_preemptions"),
    (Metric::KvUsage, "vllm:kv_cache_usage_perc"),
    (Metric::KvUsage, "vllm:gpu_cache_usage_perc"),
    (Metric::Running, "vllm:num_requests_running"),
    (Metric::Waiting, "vllm:num_requests_waiting"),
];

/// vLLM counts its KV connectors' hits apart, while `HitTokens` is of all tiers. Among them it counts
/// what a peer sent, as a prefill worker does to a decode worker. That is no hit.
fn add_connector_hits(page: &PrometheusPage, readings: &mut Readings) {
    let Some(connector_hits) = page.sum(CONNECTOR_HITS) else { return };
    let by_source = page.samples("vllm:prompt_tokens_cached_by_source");
    let from_peers: f64 = by_source
        .filter(|sample| sample.label("source") == Some("p2p"))
        .map(|sample| sample.value)
        .sum();
    let offload_hits = (connector_hits - from_peers).max(0.0);
    readings.insert(Metric::OffloadHitTokens, offload_hits);
    *readings.entry(Metric::HitTokens).or_default() += offload_hits;
    if from_peers > 0.0 {
        readings.insert(Metric::TransferredTokens, from_peers);
    }
}

/// vLLM gives its cache's settings as the labels of one metric.
fn read_cache_config(page: &PrometheusPage) -> StatedCache {
    let Some(config) = page.samples("vllm:cache_config_info").next() else {
        return StatedCache::default();
    };
    let block_size = positive_label(config, "block_size");
    let mut capacity_tokens = positive_label(config, "kv_cache_size_tokens").map(u64::from);
    if capacity_tokens.is_none()
        && let Some(blocks) = positive_label(config, "num_gpu_blocks")
        && let Some(block_size) = block_size
    {
        capacity_tokens = Some(u64::from(blocks) * u64::from(block_size));
    }
    let hit_step = positive_label(config, "prefix_match_unit")
        .or(positive_label(config, "cache_hit_alignment_tokens"));
    StatedCache {
        block_size: hit_step.or(block_size),
        capacity_tokens,
        value_type: config.label("cache_dtype").map(str::to_owned),
        ..StatedCache::default()
    }
}

fn positive_label(sample: &PrometheusSample, name: &str) -> Option<u32> {
    let number = sample.label(name)?.parse().ok()?;
    if number == 0 { None } else { Some(number) }
}

pub fn reset(request: &ResetRequest) -> Result<(), String> {
    match request.depth {
        ResetDepth::GpuTier => request.post("/reset_prefix_cache"),
        ResetDepth::AllTiers => request.post("/reset_prefix_cache?reset_external=true"),
    }
}
