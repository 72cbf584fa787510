//! What is assumed of a server whose engine is not recognised, such as a router or a hosted API.
//! Other engines take from here whatever they have nothing of their own for.

use super::reset_method::{ResetMethod, ResetRequest};
use super::spec::{EngineSpec, EvictionUnit, MetricsSpec};
use super::{sglang, vllm};

pub const ENGINE: EngineSpec = EngineSpec {
    // This spec is not in the list of engines, so neither name is ever matched or shown.
    name: "",
    owned_by: "",
    metrics_mark: None,
    is_simulated: false,
    is_lenient: false,
    shortens_answers: false,
    version_path: "/version",
    read_version_page: None,
    default_block_size: None,
    metrics_path: "/metrics",
    metrics: MetricsSpec::NONE,
    reset: ResetMethod {
        send: try_usual_resets,
        hint: "only vLLM, SGLang and llama.cpp are known to have a reset",
    },
    detail_fields: None,
    tokenize: None,
    eviction: EvictionUnit::Unknown,
    cached_tokens_advice: "vLLM reports them with --enable-prompt-tokens-details, and SGLang with \
                           --enable-cache-report.",
};

/// A router may have vLLM or SGLang behind it.
fn try_usual_resets(request: &ResetRequest) -> Result<(), String> {
    if vllm::reset(request).is_ok() {
        return Ok(());
    }
    sglang::reset(request)
}
