//! The few figures that are read from a server's Prometheus page. Each engine has names of its own
//! for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    PromptTokens,
    /// The prompt tokens that hit in any tier of the cache.
    HitTokens,
    /// The part of `HitTokens` that was not on the GPU.
    OffloadHitTokens,
    /// The prompt tokens that missed, which are the only ones that llama.cpp counts.
    ComputedTokens,
    /// The prompt tokens whose cache another worker computed and sent over.
    TransferredTokens,
    Preemptions,
    LmcacheRequestedTokens,
    LmcacheHitTokens,
    /// The bytes of cache that were moved back to the GPU.
    OnboardBytes,
    /// The bytes of cache that were moved off the GPU.
    OffloadBytes,
    /// The fraction of the KV cache that is in use.
    KvUsage,
    /// The number of requests that are being served.
    Running,
    /// The number of requests in the server's queue.
    Waiting,
}

pub type Readings = BTreeMap<Metric, f64>;

/// What one reading of a page gave.
pub struct PageReadings {
    pub total: Readings,
    /// The readings of each data-parallel rank, if there are several.
    pub ranks: BTreeMap<String, Readings>,
    /// When the process that served the page started, which tells one replica from another.
    pub process_start: Option<f64>,
}

impl Metric {
    /// Whether the metric is a counter, which only grows, and not a gauge.
    pub fn is_counter(self) -> bool {
        !matches!(self, Metric::KvUsage | Metric::Running | Metric::Waiting)
    }
}
