//! convbench's simulator. It has vLLM's reset, and its metrics are read under vLLM's names.

use super::spec::{EngineSpec, EvictionUnit};
use super::{sglang, unknown, vllm};

pub const ENGINE: EngineSpec = EngineSpec {
    name: "convbench sim",
    owned_by: "convbench",
    is_simulated: true,
    reset: vllm::ENGINE.reset,
    detail_fields: sglang::ENGINE.detail_fields,
    shortens_answers: true,
    eviction: EvictionUnit::Block,
    ..unknown::ENGINE
};
