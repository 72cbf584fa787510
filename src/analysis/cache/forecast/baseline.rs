//! The set-up that a run had, as its fitted model shows it.

use super::offload::{Offload, OffloadKind};
use super::setup::Setup;
use crate::analysis::cache::capacity::Capacity;
use crate::analysis::cache::models::{FittedModel, ModelKind, UNLIMITED};
use crate::analysis::cache::request::{AuditedRequest, AuditedRequests};
use crate::analysis::cache::summary::Cache;
use crate::records::{Facts, Fields, Run};

/// `kind` is the user's choice for a second tier.
pub fn offload_of(
    run: &Run,
    cache: &Cache,
    requests: &AuditedRequests,
    kind: Option<OffloadKind>,
) -> Offload {
    let seen_chunks = cache.model.as_ref().and_then(|model| model.chunk_tokens);
    let has_tier_of_blocks = cache.tiers.len() > 1 && seen_chunks.is_none();
    // LMCache is what people add to vLLM, and the tier that forecasts have been checked on.
    let is_vllm = run.info.server.engine.as_deref() == Some("vllm");
    let usual =
        if is_vllm && !has_tier_of_blocks { OffloadKind::Lmcache } else { OffloadKind::Lru };
    let num_replicas = cache.routing.as_ref().map_or(1, |routing| routing.replicas.len());
    Offload::new(kind.unwrap_or(usual), seen_chunks, write_rate(requests) / num_replicas as f64)
}

/// The uncached tokens that the server computed in a second.
fn write_rate(requests: &AuditedRequests) -> f64 {
    let uncached =
        |request: AuditedRequest| Some(request.input().saturating_sub(request.cached()?));
    let tokens: f64 = requests.iter().filter_map(uncached).map(f64::from).sum();
    let start_ms = requests.iter().map(|own| own.record().began_ms()).fold(f64::INFINITY, f64::min);
    let end_ms = requests.iter().map(|own| own.record().end_time_ms()).fold(0.0, f64::max);
    if end_ms > start_ms { 1e3 * tokens / (end_ms - start_ms) } else { 0.0 }
}

/// It is None if the run has a second tier, and does not show how much further back that reaches.
pub fn setup_of(cache: &Cache, model: &FittedModel, offload: &Offload) -> Option<Setup> {
    let replicas = cache.routing.as_ref().map_or(1, |routing| routing.replicas.len());
    let mut setup = Setup { replicas, ..Setup::WITHOUT_LIMIT };
    let size = model.fit.size;
    if model.kind == ModelKind::Expiry {
        setup.ttl_sec = if size == UNLIMITED { None } else { Some(size as f64 / 1e3) };
        return Some(setup);
    }

    let stated = cache.stated_capacity_tokens;
    let first_tier = match (model.trusted_chunks(), &cache.tiers[..]) {
        (Some(chunks), _) => {
            Some(known_size(&chunks.gpu_capacity, stated).unwrap_or(chunks.gpu_size))
        }
        (None, [gpu, _, ..]) => known_size(&gpu.capacity, stated),
        (None, _) => None,
    };
    if let Some(tokens) = first_tier {
        if cache.capacity.capacity_min_tokens <= cache.tiers.first()?.capacity.capacity_max_tokens {
            return None;
        }
        setup.cache_tokens = tokens;
        setup.offload_tokens = offload.size_holding(size);
    } else {
        setup.cache_tokens = known_size(&cache.capacity, stated).unwrap_or(size);
    }
    Some(setup)
}

/// Where the run gives only bounds, the size that the server states is taken if it lies within them.
fn known_size(capacity: &Capacity, stated: Option<u64>) -> Option<u64> {
    let bounds = capacity.capacity_min_tokens.unwrap_or(0)
        ..=capacity.capacity_max_tokens.unwrap_or(UNLIMITED);
    capacity.capacity_tokens.or(stated.filter(|tokens| bounds.contains(tokens)))
}
