//! What is particular to each engine. To add one, write a file with its `EngineSpec`, and list it
//! in `ENGINES`.
//!
//! A router may hide which engine is behind it. So a version page or a metrics page is read under
//! the names of every engine, whichever the server claims to be.

mod dynamo;
mod llama_cpp;
mod lmcache;
mod ollama;
mod reset_method;
mod sglang;
mod simulator;
mod spec;
mod tensorrt_llm;
#[cfg(test)]
mod tests;
mod unknown;
mod version_page;
mod vllm;

use std::collections::BTreeMap;

use serde_json::Value;

pub use reset_method::{ResetDepth, ResetMethod, ResetRequest};
use spec::MetricsSpec;
pub use spec::{EngineSpec, EvictionUnit, TokenizeMethod};
use version_page::VersionPage;
pub use version_page::stated_text;

use super::metric::{Metric, PageReadings, Readings};
use super::prometheus::PrometheusPage;
use super::stated_cache::StatedCache;

/// The known engines. If a page gives a figure under the names of several, the earliest counts.
const ENGINES: &[&EngineSpec] = &[
    &vllm::ENGINE,
    &sglang::ENGINE,
    &tensorrt_llm::ENGINE,
    &llama_cpp::ENGINE,
    &ollama::ENGINE,
    &dynamo::ENGINE,
    &simulator::ENGINE,
];

/// The labels in which vLLM and SGLang name a data-parallel rank.
const RANK_LABELS: [&str; 2] = ["engine", "dp_rank"];

pub const UNKNOWN: &EngineSpec = &unknown::ENGINE;

/// Why a page from which `read_metrics` gets nothing is of no use.
pub const NO_KNOWN_METRIC: &str =
    "it has no metric of vLLM, SGLang, TensorRT-LLM, LMCache, Dynamo or llama.cpp";
/// What to try when a page that the user named gives no metrics.
pub const METRICS_HINT: &str =
    "name the Prometheus page in full; SGLang needs --enable-metrics, and llama.cpp --metrics";

pub fn with_name(name: &str) -> Option<&'static EngineSpec> {
    ENGINES.iter().copied().find(|engine| engine.name == name)
}

pub fn with_owner(owned_by: &str) -> Option<&'static EngineSpec> {
    ENGINES.iter().copied().find(|engine| engine.owned_by == owned_by)
}

pub fn read_version_page(json: &Value) -> VersionPage {
    let mut page = VersionPage { version: stated_text(&json["version"]), ..VersionPage::default() };
    for engine in ENGINES {
        if let Some(read) = engine.read_version_page {
            page.fill_gaps(read(json));
        }
    }
    page
}

/// Reduces a Prometheus page to the metrics that convbench knows.
pub fn read_metrics(text: &str) -> PageReadings {
    let page = PrometheusPage::parse(text);
    let mut ranks = BTreeMap::new();
    for (rank, part) in page.split_by(&RANK_LABELS) {
        ranks.insert(rank.to_owned(), known_metrics(&part));
    }
    if ranks.len() < 2 {
        ranks.clear();
    }
    PageReadings { total: known_metrics(&page), ranks, process_start: page.process_start() }
}

fn known_metrics(page: &PrometheusPage) -> Readings {
    let mut readings = Readings::new();
    for spec in metrics_specs() {
        for &(metric, name) in spec.names {
            // A server that is between two names for a metric has both, and only one may count.
            if readings.contains_key(&metric) {
                continue;
            }
            // A metric has a sample for each set of labels. Of several KV caches the fullest
            // counts, and the other metrics add up.
            let value = if metric == Metric::KvUsage {
                page.max(name)
            } else {
                page.sum_without_copies(name, (spec.copy_labels)(metric))
            };
            if let Some(value) = value {
                readings.insert(metric, value);
            }
        }
    }
    for spec in metrics_specs() {
        if let Some(adjust) = spec.adjust {
            adjust(page, &mut readings);
        }
    }
    readings
}

/// What a Prometheus page says of the cache's layout.
pub fn cache_stated_in_metrics(text: &str) -> StatedCache {
    let page = PrometheusPage::parse(text);
    let mut cache = StatedCache::default();
    for spec in metrics_specs() {
        if let Some(read) = spec.read_cache {
            cache.fill_gaps(read(&page));
        }
    }
    cache
}

/// The metrics of every engine, in order of preference, and those of LMCache.
fn metrics_specs() -> impl Iterator<Item = &'static MetricsSpec> {
    ENGINES.iter().map(|engine| &engine.metrics).chain([&lmcache::METRICS])
}
