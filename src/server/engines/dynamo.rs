//! NVIDIA Dynamo's front end, which routes requests between its workers.

use serde_json::{Map, Value, json};

use super::spec::{EngineSpec, MetricsSpec};
use super::unknown;
use crate::server::metric::Metric;
use crate::server::prometheus::PrometheusPage;
use crate::server::stated_cache::StatedCache;

pub const ENGINE: EngineSpec = EngineSpec {
    name: "dynamo",
    owned_by: "nvidia",
    metrics_mark: Some("dynamo_frontend_"),
    metrics: MetricsSpec {
        read_cache: Some(read_cache),
        ..MetricsSpec::from_names(&[(Metric::Waiting, "dynamo_frontend_queued_requests")])
    },
    detail_fields: Some(ask_for_worker_and_wait),
    ..unknown::ENGINE
};

fn ask_for_worker_and_wait() -> Map<String, Value> {
    Map::from_iter([("nvext".to_owned(), json!({"extra_fields": ["worker_id", "timing"]}))])
}

/// The figures are those of one worker.
fn read_cache(page: &PrometheusPage) -> StatedCache {
    let positive = |name| page.max(name).filter(|&value| value >= 1.0);
    let Some(block_size) = positive("dynamo_frontend_model_kv_cache_block_size") else {
        return StatedCache::default();
    };
    let blocks = positive("dynamo_frontend_model_total_kv_blocks");
    StatedCache {
        block_size: Some(block_size as u32),
        capacity_tokens: blocks.map(|blocks| (blocks * block_size) as u64),
        ..StatedCache::default()
    }
}
