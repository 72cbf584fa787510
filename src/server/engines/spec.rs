//! What an engine's file has to say.

use serde_json::{Map, Value};

use super::reset_method::ResetMethod;
use super::version_page::VersionPage;
use crate::server::metric::{Metric, Readings};
use crate::server::prometheus::PrometheusPage;
use crate::server::stated_cache::StatedCache;

pub struct EngineSpec {
    /// The name that is shown and saved. Run folders hold it, so it must not change.
    pub name: &'static str,
    /// The `owned_by` of the first model in `/v1/models`, by which the engine is recognised.
    pub owned_by: &'static str,
    /// Text that the Prometheus page must hold too, if other servers give the same `owned_by`.
    pub metrics_mark: Option<&'static str>,
    pub is_simulated: bool,
    /// Whether its other APIs take `min_tokens` or ignore it, and take reasoning without a signature.
    pub is_lenient: bool,
    /// Whether it shortens an answer to the room in its context. Others refuse the request.
    pub shortens_answers: bool,
    /// The path of the JSON page on which the engine gives its version.
    pub version_path: &'static str,
    /// Reads what that page has beside the usual `version` field.
    pub read_version_page: Option<fn(&Value) -> VersionPage>,
    /// The cache's block size in tokens, if the version page states none.
    pub default_block_size: Option<u32>,
    /// The path of the engine's Prometheus page.
    pub metrics_path: &'static str,
    pub metrics: MetricsSpec,
    pub reset: ResetMethod,
    /// The fields that make the engine say more about each request, such as its hits by tier.
    pub detail_fields: Option<fn() -> Map<String, Value>>,
    /// How to get a prompt's tokens from the engine.
    pub tokenize: Option<TokenizeMethod>,
    /// How the engine's cache makes room.
    pub eviction: EvictionUnit,
    /// A sentence on how to make the engine report each request's cached tokens.
    pub cached_tokens_advice: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TokenizeMethod {
    /// `/tokenize` takes messages or text.
    Tokenize,
    /// `/apply-template` turns messages into text, and `/tokenize` takes only text.
    ApplyTemplate,
}

/// What an engine drops from its cache at a time.
#[derive(Clone, Copy, PartialEq)]
pub enum EvictionUnit {
    Block,
    /// A node of a radix tree, which holds all the tokens that were computed in one step.
    RadixNode,
    /// A slot, which holds one conversation.
    Slot,
    Unknown,
}

/// How to read an engine's Prometheus page.
pub struct MetricsSpec {
    /// The engine's names for metrics, without `_total`. If a metric has several names, the first
    /// that is on the page counts.
    pub names: &'static [(Metric, &'static str)],
    /// The labels that tell apart copies of one figure, such as those of tensor-parallel workers.
    /// Samples that differ only in these labels count once.
    pub copy_labels: fn(Metric) -> &'static [&'static str],
    /// Corrects the readings, once the names of every engine have been read.
    pub adjust: Option<fn(&PrometheusPage, &mut Readings)>,
    /// Reads what the page says of the cache's layout.
    pub read_cache: Option<fn(&PrometheusPage) -> StatedCache>,
}

impl MetricsSpec {
    /// The spec of an engine that has no metric names of its own.
    pub const NONE: Self = Self::from_names(&[]);

    /// The spec of an engine whose metrics need only be looked up by name.
    pub const fn from_names(names: &'static [(Metric, &'static str)]) -> Self {
        Self { names, copy_labels: |_| &[], adjust: None, read_cache: None }
    }
}

/// The `cached_tokens_advice` for an engine that reports cached tokens always or never, depending
/// on its version.
pub const TRY_A_NEWER_BUILD: &str =
    "This build of the server has no switch for it; try a newer one.";
