//! A pool of blocks above a second tier that keeps prompts in larger chunks, as LMCache does.
//!
//! A request gets the longer of the two tiers' hits. A hit that is no whole number of chunks came
//! from the GPU, so the hits tell the tiers apart. The model's size is the second tier's.

use std::collections::BTreeSet;

use super::block_pool::BlockPool;
use super::fit::Fit;
use super::lookups::{Lookup, Lookups};
use super::model::{CacheModel, ModelKind, Prediction, Predictions, UNLIMITED};
use crate::analysis::cache::pool::PoolLayout;
use crate::analysis::cache::replay::replay;
use crate::analysis::cache::stretch::StretchLists;
use crate::analysis::cache::visit::Visit;
use crate::prefix::Prefixes;

const CHUNK_SIZES: [u32; 7] = [64, 128, 256, 512, 1024, 2048, 4096];

pub struct ChunkedTier {
    pub chunk_size: u32,
    pub gpu: Fit,
    /// Where each lookup's prefix was in the second tier.
    stretches: StretchLists,
    /// How far each lookup's prefix would reach in a second tier without a limit.
    stored: Vec<u32>,
}

impl ChunkedTier {
    /// Returns None if the hits show no chunks.
    pub fn new(lookups: &Lookups) -> Option<Self> {
        let chunk_size = chunk_size(lookups)?;
        let on_gpu = |lookup: &Lookup| {
            let mut prediction = BlockPool.predict(lookup);
            if is_whole_chunks(lookup, chunk_size) {
                // The GPU gave no more than this, and may have given nothing.
                prediction.sizes = prediction.sizes.map(|sizes| 0..=*sizes.end());
            }
            prediction
        };
        let gpu = Fit::of(&Predictions::of(lookups, on_gpu));
        let mut stretches = StretchLists::default();
        let mut stored = vec![0; lookups.num_indexes()];
        for indexes in lookups.by_replica() {
            let visit_at = |index| lookups.get(index).visit();
            replay_chunks(lookups.prefixes, &indexes, visit_at, chunk_size, &mut stretches);
            let mut holes = Holes { prefixes: lookups.prefixes, chunk_size, ends: BTreeSet::new() };
            for index in indexes {
                let lookup = lookups.get(index);
                let on_gpu = lookup.ideal.held_within(gpu.size).min(lookup.hit);
                let prompted = stretches.get(index).iter().map(|stretch| stretch.tokens).sum();
                stored[index] = holes.visit(lookup.visit().path.prompt, on_gpu, prompted);
            }
        }
        Some(Self { chunk_size, gpu, stretches, stored })
    }
}

impl CacheModel for ChunkedTier {
    fn kind(&self) -> ModelKind {
        ModelKind::ChunkedTier
    }

    fn predict(&self, lookup: &Lookup) -> Prediction {
        let stretches = self.stretches.get(lookup.index());
        let distance_of = |token| stretches.locate(token).map_or(0, |(distance, _)| distance);
        let stored = self.stored[lookup.index()];
        let on_gpu = lookup.ideal.held_within(self.gpu.size);

        let first_missed =
            lookup.first_miss.div_ceil(self.chunk_size).saturating_mul(self.chunk_size);
        let largest =
            if first_missed <= stored { distance_of(first_missed) - 1 } else { UNLIMITED };
        let gpu_sizes = BlockPool.predict(lookup).sizes;
        let sizes = match gpu_sizes {
            Some(sizes) if sizes.contains(&self.gpu.size) => Some(0..=largest),
            Some(sizes)
                if self.gpu.size < *sizes.start() && is_whole_chunks(lookup, self.chunk_size) =>
            {
                Some(distance_of(lookup.hit.min(stored))..=largest)
            }
            _ => None,
        };
        Prediction {
            sizes,
            least_size: 0,
            without_limit: on_gpu.max(stored),
            size_needed: distance_of(stored),
        }
    }
}

/// The chunks that are missing from the middle of stored prompts.
///
/// LMCache stores no answer, and neither looks up nor stores the chunks that a request hit on the GPU.
/// So a chunk that an answer completes is never stored while the next turns hit it there.
struct Holes<'a> {
    prefixes: &'a Prefixes,
    chunk_size: u32,
    /// Each has the node in which it ends, and the length of the prefix up to that end.
    ends: BTreeSet<(u32, u32)>,
}

impl Holes<'_> {
    /// `prompted` is the length of the prompt's whole chunks that earlier prompts held. Returns how
    /// many of those tokens lie before the first hole that the GPU does not cover.
    fn visit(&mut self, prompt: u32, on_gpu: u32, prompted: u32) -> u32 {
        let covered = on_gpu - on_gpu % self.chunk_size;
        let mut reach = prompted;
        for node in self.prefixes.ancestry(prompt) {
            if self.prefixes.length(node) <= covered {
                break;
            }
            // The request computes what is missing, and then stores it.
            for (_, end) in self.ends.extract_if((node, covered + 1)..=(node, u32::MAX), |_| true) {
                reach = reach.min(end - self.chunk_size);
            }
        }
        for start in (prompted..covered).step_by(self.chunk_size as usize) {
            let end = start + self.chunk_size;
            self.ends.insert((self.prefixes.node_at(prompt, end), end));
        }
        reach
    }
}

/// A prompt that is stored whole hits all but its last token.
fn is_whole_chunks(lookup: &Lookup, chunk_size: u32) -> bool {
    lookup.hit.is_multiple_of(chunk_size) || (lookup.hit + 1).is_multiple_of(chunk_size)
}

/// The size that divides the most of the hits that fell short, beyond those that it would by chance.
fn chunk_size(lookups: &Lookups) -> Option<u32> {
    let step = lookups.granularity.step;
    let is_short = |lookup: &Lookup| lookup.hit > 0 && lookup.hit < lookup.ideal.prompted;
    let short: Vec<u32> = lookups.iter().filter(is_short).map(|lookup| lookup.hit).collect();
    let excess = |size: u32| {
        let multiples = short.iter().filter(|hit| hit.is_multiple_of(size)).count();
        multiples as f64 - short.len() as f64 * f64::from(step) / f64::from(size)
    };
    let candidates = CHUNK_SIZES.into_iter().filter(|&size| size > step && excess(size) > 0.0);
    candidates.max_by(|&a, &b| excess(a).total_cmp(&excess(b)))
}

/// Notes where each visit's prefix was in one replica's second tier. That stores the whole chunks of
/// each prompt as it is computed, and pins nothing.
pub fn replay_chunks(
    prefixes: &Prefixes,
    indexes: &[usize],
    visit_at: impl Fn(usize) -> Visit,
    chunk_size: u32,
    stretches: &mut StretchLists,
) {
    let layout = PoolLayout { block_size: chunk_size, has_partial_blocks: false, reset_at: None };
    let without_answer = |index| {
        let mut visit = visit_at(index);
        visit.path.answered = visit.path.prompt;
        visit.final_tokens = prefixes.length(visit.path.prompt);
        visit.ended = visit.computed.unwrap_or(visit.ended);
        visit.hit = None;
        visit
    };
    replay(prefixes, indexes.iter().copied(), without_answer, layout, |index, _, reach| {
        stretches.set(index, &reach.stretches);
    });
}
