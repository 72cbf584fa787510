//! A pool for a model with sliding-window or recurrent layers, as vLLM keeps one.
//!
//! A prefix hits only up to a checkpoint, where those layers' state was kept. There is one at each
//! prompt's last block boundary, and one at a fork once a request has missed there. So the second
//! user of a shared document misses, and the third hits.

use std::collections::HashMap;

use super::block_pool::largest_size_without;
use super::lookups::{Lookup, Lookups};
use super::model::{CacheModel, ModelKind, Prediction, UNLIMITED};
use crate::prefix::Prefixes;

/// vLLM on a CPU starts with blocks of this size. Where it enlarges them to hold a recurrent state,
/// it still pauses a prefill at the last multiple of this size, which may be no block boundary.
pub const CPU_BLOCK_SIZE: u32 = 128;

pub struct Checkpoints {
    /// There is an entry at each lookup's index.
    found: Vec<FoundCheckpoints>,
}

/// The checkpoints along one prompt.
#[derive(Clone, Copy, Default)]
struct FoundCheckpoints {
    /// The deepest that the server was sure to have made, or 0.
    deepest: u32,
    /// Whether there may have been one where the hit ended.
    is_at_hit: bool,
    /// The first of the sure ones that the request missed.
    first_missed: Option<u32>,
}

struct Checkpoint {
    position: u32,
    /// The time from which the server is sure to have it.
    made_by: f64,
}

/// The checkpoints, by the node that they lie in.
struct CheckpointTree<'a> {
    prefixes: &'a Prefixes,
    step: u32,
    pause_step: u32,
    by_node: HashMap<u32, Vec<Checkpoint>>,
}

impl Checkpoints {
    /// The engine pauses each prefill, to save its state, at the last multiple of `pause_step`.
    pub fn new(lookups: &Lookups, pause_step: u32) -> Self {
        let mut found = vec![FoundCheckpoints::default(); lookups.num_indexes()];
        for indexes in lookups.by_replica() {
            let step = lookups.granularity.step;
            let mut tree = CheckpointTree {
                prefixes: lookups.prefixes,
                step,
                pause_step,
                by_node: HashMap::new(),
            };
            for index in indexes {
                let lookup = lookups.get(index);
                found[index] = tree.find(&lookup);
                tree.add_those_of(&lookup);
            }
        }
        Self { found }
    }
}

impl CacheModel for Checkpoints {
    fn kind(&self) -> ModelKind {
        ModelKind::Checkpoints
    }

    fn predict(&self, lookup: &Lookup) -> Prediction {
        let FoundCheckpoints { deepest, is_at_hit, first_missed } = self.found[lookup.index()];
        let smallest = lookup.distance_of(lookup.last_kept());
        let largest =
            first_missed.map_or(UNLIMITED, |position| largest_size_without(lookup, position));
        Prediction {
            sizes: if is_at_hit { Some(smallest..=largest) } else { None },
            least_size: lookup.ideal.decoding_room,
            without_limit: deepest,
            size_needed: lookup.distance_of(deepest),
        }
    }
}

impl CheckpointTree<'_> {
    fn find(&self, lookup: &Lookup) -> FoundCheckpoints {
        let visit = lookup.visit();
        let mut found =
            FoundCheckpoints { is_at_hit: lookup.ends_in_opening(), ..FoundCheckpoints::default() };
        let nodes = self.prefixes.ancestry(visit.path.prompt);
        for checkpoint in nodes.filter_map(|node| self.by_node.get(&node)).flatten() {
            let position = checkpoint.position;
            found.is_at_hit |= lookup.ends_near(position);
            if checkpoint.made_by > visit.sent || position > lookup.ideal.on_replica {
                continue;
            }
            found.deepest = found.deepest.max(position);
            if position >= lookup.first_miss {
                found.first_missed = Some(position.min(found.first_missed.unwrap_or(position)));
            }
        }
        found
    }

    fn add_those_of(&mut self, lookup: &Lookup) {
        let visit = lookup.visit();
        let path = visit.path;
        let computed = visit.computed.unwrap_or(visit.ended);
        let usable = self.prefixes.length(path.prompt).saturating_sub(1);
        let pause = usable - usable % self.pause_step;
        if pause.is_multiple_of(self.step) {
            self.add(path.prompt, pause, computed);
        }
        if lookup.hit < lookup.ideal.prompted {
            self.add(path.prompt, lookup.ideal.prompted, computed);
        }
        // The server may keep these too: a fork from a request in flight, and the answer's end.
        self.add(path.prompt, lookup.ideal.shared.with_earlier, f64::INFINITY);
        self.add(path.answered, self.prefixes.length(path.answered), f64::INFINITY);
    }

    /// Adds one at the last block boundary within the first `tokens` of the node's prefix.
    fn add(&mut self, end: u32, tokens: u32, made_by: f64) {
        let position = tokens - tokens % self.step;
        let checkpoints = self.by_node.entry(self.prefixes.node_at(end, position)).or_default();
        match checkpoints.iter_mut().find(|checkpoint| checkpoint.position == position) {
            Some(checkpoint) => checkpoint.made_by = checkpoint.made_by.min(made_by),
            None => checkpoints.push(Checkpoint { position, made_by }),
        }
    }
}
