//! Ollama.

use super::spec::{EngineSpec, TRY_A_NEWER_BUILD};
use super::unknown;

pub const ENGINE: EngineSpec = EngineSpec {
    name: "ollama",
    owned_by: "library",
    version_path: "/api/version",
    cached_tokens_advice: TRY_A_NEWER_BUILD,
    ..unknown::ENGINE
};
