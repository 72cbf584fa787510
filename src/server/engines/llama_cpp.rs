//! llama.cpp's server.

use serde_json::Value;

use super::reset_method::{ResetMethod, ResetRequest};
use super::spec::{EngineSpec, EvictionUnit, MetricsSpec, TRY_A_NEWER_BUILD, TokenizeMethod};
use super::version_page::{VersionPage, stated_count, stated_text};
use crate::server::metric::Metric;
use crate::server::stated_cache::StatedCache;

pub const ENGINE: EngineSpec = EngineSpec {
    name: "llama.cpp",
    owned_by: "llamacpp",
    metrics_mark: None,
    is_simulated: false,
    is_lenient: true,
    shortens_answers: true,
    version_path: "/props",
    read_version_page: Some(read_props),
    default_block_size: Some(1),
    metrics_path: "/metrics",
    metrics: MetricsSpec::from_names(&[
        (Metric::ComputedTokens, "llamacpp:prompt_tokens"),
        (Metric::KvUsage, "llamacpp:kv_cache_usage_ratio"),
        (Metric::Running, "llamacpp:requests_processing"),
        (Metric::Waiting, "llamacpp:requests_deferred"),
    ]),
    reset: ResetMethod {
        send: erase_slots,
        hint: "start llama.cpp with --slot-save-path DIR and --cache-ram 0",
    },
    detail_fields: None,
    tokenize: Some(TokenizeMethod::ApplyTemplate),
    eviction: EvictionUnit::Slot,
    cached_tokens_advice: TRY_A_NEWER_BUILD,
};

fn read_props(json: &Value) -> VersionPage {
    VersionPage {
        version: stated_text(&json["build_info"]),
        // This is a slot's length. The list of models has only the length that a model was trained
        // for.
        context_length: json["default_generation_settings"]["n_ctx"].as_u64(),
        cache: StatedCache { slots: stated_count(&json["total_slots"]), ..StatedCache::default() },
        tokenizer: None,
    }
}

fn erase_slots(request: &ResetRequest) -> Result<(), String> {
    for slot in 0..request.slots {
        request.post(&format!("/slots/{slot}?action=erase"))?;
    }
    Ok(())
}
