//! Which model explains a run best.

use super::block_pool::BlockPool;
use super::checkpoints::{CPU_BLOCK_SIZE, Checkpoints};
use super::chunked_tier::ChunkedTier;
use super::expiry::Expiry;
use super::fit::Fit;
use super::lookups::Lookups;
use super::model::{CacheModel, ModelKind, Prediction, Predictions, UNLIMITED};
use super::radix_tree::RadixTree;
use super::slots::Slots;
use crate::analysis::cache::capacity::Capacity;
use crate::analysis::cache::ideal::Scale;
use crate::records::Facts;
use crate::server::EvictionUnit;

/// Answers grow a little between a request's admission and its first token. That shifts all distances
/// alike, so their scatter does not show it, and the bounds are widened by this share.
const TIMING_ERROR: f64 = 0.005;
/// A size is given only if the run narrows it down to this share, or 3% each way.
const WIDEST_SPREAD: f64 = 0.06;
/// A fit allows a block each way, and a cache's last block can be anything from empty to full.
const BLOCKS_OF_SLACK: u64 = 3;

/// A model at the size that suits a run.
pub struct FittedModel {
    pub kind: ModelKind,
    pub fit: Fit,
    /// The size in tokens, of all tiers together. It is unknown for a model that is not trusted.
    pub capacity: Capacity,
    chunks: Option<Chunks>,
    pub predictions: Predictions,
}

/// What the chunks of a second tier show.
pub struct Chunks {
    pub size: u32,
    pub gpu_capacity: Capacity,
    /// The size that suits the GPU tier best, even where the run does not pin it down.
    pub gpu_size: u64,
}

/// Starts from the engine's own kind of cache, and takes another only if that is clearly better.
pub fn choose(lookups: &Lookups, eviction: EvictionUnit) -> FittedModel {
    use ModelKind::*;
    let others: &[ModelKind] = match eviction {
        EvictionUnit::Block | EvictionUnit::RadixNode => &[Checkpoints, ChunkedTier],
        EvictionUnit::Slot => &[],
        EvictionUnit::Unknown => &[BlockPool, RadixTree, Checkpoints, ChunkedTier, Expiry],
    };
    let mut best = fit_one_tier(lookups, eviction);
    for &kind in others {
        if best.fit.unexplained > 0
            && kind != best.kind
            && let Some(other) = fit_kind(kind, lookups)
            && other.fit.is_clearly_better_than(&best.fit)
        {
            best = other;
        }
    }
    best
}

/// Fits the engine's own kind of cache.
pub fn fit_one_tier(lookups: &Lookups, eviction: EvictionUnit) -> FittedModel {
    let is_hosted = lookups.granularity.shortest_hit > 0;
    match eviction {
        EvictionUnit::RadixNode => FittedModel::of(&RadixTree::new(lookups), lookups),
        EvictionUnit::Slot => FittedModel::of(&Slots::new(lookups), lookups),
        EvictionUnit::Unknown if is_hosted => FittedModel::of(&Expiry, lookups),
        EvictionUnit::Block | EvictionUnit::Unknown => FittedModel::of(&BlockPool, lookups),
    }
}

/// Returns None if the run shows no sign of this kind of cache.
fn fit_kind(kind: ModelKind, lookups: &Lookups) -> Option<FittedModel> {
    Some(match kind {
        ModelKind::BlockPool => FittedModel::of(&BlockPool, lookups),
        ModelKind::RadixTree => FittedModel::of(&RadixTree::new(lookups), lookups),
        ModelKind::Checkpoints => fit_checkpoints(lookups),
        ModelKind::ChunkedTier => fit_chunked_tier(&ChunkedTier::new(lookups)?, lookups),
        ModelKind::Slots => FittedModel::of(&Slots::new(lookups), lookups),
        ModelKind::Expiry if lookups.has_hit() => FittedModel::of(&Expiry, lookups),
        ModelKind::Expiry => return None,
    })
}

fn fit_checkpoints(lookups: &Lookups) -> FittedModel {
    let step = lookups.granularity.step;
    let usual = FittedModel::of(&Checkpoints::new(lookups, step), lookups);
    if step <= CPU_BLOCK_SIZE {
        return usual;
    }
    let enlarged = FittedModel::of(&Checkpoints::new(lookups, CPU_BLOCK_SIZE), lookups);
    if enlarged.fit.is_clearly_better_than(&usual.fit) { enlarged } else { usual }
}

fn fit_chunked_tier(model: &ChunkedTier, lookups: &Lookups) -> FittedModel {
    let mut fitted = FittedModel::of(model, lookups);
    let gpu = Fit { is_trusted: fitted.fit.is_trusted, ..model.gpu };
    let gpu_capacity = capacity(&gpu, lookups);
    fitted.chunks = Some(Chunks { size: model.chunk_size, gpu_capacity, gpu_size: gpu.size });
    // LMCache evicts a fifth of its content at a time, so it has no one size to pin down.
    let Capacity { capacity_min_tokens: min, capacity_max_tokens: max, .. } = fitted.capacity;
    fitted.capacity = Capacity::roughly(min, Some(fitted.fit.size), max);
    fitted
}

impl FittedModel {
    fn of(model: &dyn CacheModel, lookups: &Lookups) -> Self {
        let predictions = Predictions::of(lookups, |lookup| model.predict(lookup));
        let fit = Fit::of(&predictions);
        let kind = model.kind();
        let is_in_tokens = !matches!(kind, ModelKind::Slots | ModelKind::Expiry);
        Self {
            kind,
            fit,
            capacity: if is_in_tokens { capacity(&fit, lookups) } else { Capacity::default() },
            chunks: None,
            predictions,
        }
    }

    /// Whether the model shows that the cache had dropped some of the request's prefix.
    pub fn shows_loss(&self, prediction: &Prediction) -> bool {
        let is_limited = self.fit.size != UNLIMITED;
        self.fit.is_trusted && is_limited && prediction.size_needed > self.fit.min
    }

    pub fn trusted_chunks(&self) -> Option<&Chunks> {
        if self.fit.is_trusted { self.chunks.as_ref() } else { None }
    }

    /// The least that the size can be, in the model's own unit.
    pub fn min(&self) -> Option<u64> {
        bounds(&self.fit).0
    }

    /// The most that the size can be, in the model's own unit.
    pub fn max(&self) -> Option<u64> {
        bounds(&self.fit).1
    }
}

fn bounds(fit: &Fit) -> (Option<u64>, Option<u64>) {
    let min = if fit.is_trusted && fit.min > 0 { Some(fit.min) } else { None };
    let max = if fit.is_trusted && fit.max < UNLIMITED { Some(fit.max) } else { None };
    (min, max)
}

fn capacity(fit: &Fit, lookups: &Lookups) -> Capacity {
    let (mut min, max) = bounds(fit);
    // If nothing hit, the server may have no cache at all.
    if !lookups.has_hit() {
        min = None;
    }
    // Where counts differ, there is no telling whether the tokens that the audit lacks are shared.
    let counts = lookups.iter().filter_map(|lookup| {
        Some((lookup.request.record().server_input()?, lookup.ideal.local_input))
    });
    let ratio = if let Scale::Ratio(ratio) = Scale::between(counts) { ratio } else { 1.0 };
    let min = min.map(|min| (min as f64 * (1.0 - TIMING_ERROR) / ratio.max(1.0)) as u64);
    let max = max.map(|max| (max as f64 * (1.0 + TIMING_ERROR) / ratio.min(1.0)) as u64);
    let mut capacity = Capacity::between(min, max);

    let block = u64::from(lookups.granularity.step);
    let doubt = fit.spread.saturating_sub(BLOCKS_OF_SLACK * block) as f64 / fit.size.max(1) as f64;
    if let (Some(min), Some(_)) = (min, max)
        && doubt + (ratio - 1.0).abs() <= WIDEST_SPREAD
    {
        capacity.capacity_tokens = Some((fit.size - fit.size % block).max(min));
    }
    capacity
}
