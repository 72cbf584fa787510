//! TensorRT-LLM.

use super::spec::{EngineSpec, MetricsSpec, TRY_A_NEWER_BUILD};
use super::unknown;
use crate::server::metric::Metric;

pub const ENGINE: EngineSpec = EngineSpec {
    name: "tensorrt_llm",
    owned_by: "tensorrt_llm",
    metrics_path: "/prometheus/metrics",
    metrics: MetricsSpec::from_names(&[
        (Metric::PromptTokens, "trtllm_prompt_tokens"),
        (Metric::HitTokens, "trtllm_prompt_cached_tokens"),
        (Metric::OnboardBytes, "trtllm_kv_cache_onboard_bytes"),
        (Metric::OffloadBytes, "trtllm_kv_cache_offload_bytes"),
        (Metric::KvUsage, "trtllm_kv_cache_utilization"),
        (Metric::Running, "trtllm_num_requests_running"),
        (Metric::Waiting, "trtllm_num_requests_waiting"),
    ]),
    cached_tokens_advice: TRY_A_NEWER_BUILD,
    ..unknown::ENGINE
};
