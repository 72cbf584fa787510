//! SGLang.

use serde_json::{Map, Value};

use super::reset_method::{ResetDepth, ResetMethod, ResetRequest};
use super::spec::{EngineSpec, EvictionUnit, MetricsSpec, TokenizeMethod};
use super::version_page::{VersionPage, stated_count, stated_text};
use crate::server::metric::{Metric, Readings};
use crate::server::prometheus::PrometheusPage;
use crate::server::stated_cache::StatedCache;

pub const ENGINE: EngineSpec = EngineSpec {
    name: "sglang",
    owned_by: "sglang",
    metrics_mark: None,
    is_simulated: false,
    is_lenient: true,
    shortens_answers: false,
    version_path: "/server_info",
    read_version_page: Some(read_server_info),
    default_block_size: None,
    metrics_path: "/metrics",
    metrics: MetricsSpec {
        names: METRIC_NAMES,
        copy_labels,
        adjust: Some(split_hits),
        read_cache: None,
    },
    reset: ResetMethod { send: reset, hint: "stop other clients of the server" },
    detail_fields: Some(ask_for_tiers),
    tokenize: Some(TokenizeMethod::Tokenize),
    eviction: EvictionUnit::RadixNode,
    cached_tokens_advice: "Start SGLang with --enable-cache-report.",
};

const PROMPT_TOKENS: &str = "sglang:prompt_tokens";
const CACHED_TOKENS: &str = "sglang:cached_tokens";

const METRIC_NAMES: &[(Metric, &str)] = &[
    (Metric::PromptTokens, PROMPT_TOKENS),
    (Metric::HitTokens, CACHED_TOKENS),
    (Metric::Preemptions, "sglang:num_retracted_requests"),
    (Metric::KvUsage, "sglang:token_usage"),
    (Metric::Running, "sglang:num_running_reqs"),
    (Metric::Waiting, "sglang:num_queue_reqs"),
];

fn ask_for_tiers() -> Map<String, Value> {
    Map::from_iter([("return_cached_tokens_details".to_owned(), true.into())])
}

/// Each worker repeats the scheduler's figures. A gauge also has a sample for each priority, beside
/// their total.
fn copy_labels(metric: Metric) -> &'static [&'static str] {
    if metric.is_counter() {
        &["tp_rank", "pp_rank", "moe_ep_rank"]
    } else {
        &["tp_rank", "pp_rank", "moe_ep_rank", "priority"]
    }
}

fn read_server_info(json: &Value) -> VersionPage {
    let cache = StatedCache {
        block_size: stated_count(&json["page_size"]),
        capacity_tokens: json["max_total_num_tokens"].as_u64(),
        value_type: stated_text(&json["kv_cache_dtype"]),
        eviction_policy: stated_text(&json["radix_eviction_policy"]),
        slots: None,
    };
    VersionPage { cache, tokenizer: stated_text(&json["tokenizer_path"]), ..VersionPage::default() }
}

/// SGLang has one metric for the hits of all tiers, and tells the tiers apart by a label. A decode
/// worker repeats the hits of the prefill worker that sent it the prompt.
fn split_hits(page: &PrometheusPage, readings: &mut Readings) {
    let mut prompts = page.samples(PROMPT_TOKENS);
    if prompts.any(|sample| sample.label("engine_type") == Some("decode")) {
        readings.remove(&Metric::HitTokens);
        if let Some(tokens) = readings.remove(&Metric::PromptTokens) {
            readings.insert(Metric::TransferredTokens, tokens);
        }
        return;
    }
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
