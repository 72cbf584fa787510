//! A cache for each slot, as llama.cpp has. A slot holds one conversation, whatever its length.
//!
//! That is a pool in which every conversation is one block, so the pool's replay gives its distances.

use std::collections::HashMap;

use super::lookups::{Lookup, Lookups};
use super::model::{CacheModel, ModelKind, Prediction, UNLIMITED};
use crate::analysis::cache::pool::PoolLayout;
use crate::analysis::cache::replay::replay;
use crate::analysis::cache::stretch::Stretch;
use crate::analysis::cache::visit::Visit;
use crate::prefix::{Node, Path, Prefixes, ROOT};
use crate::records::Fields;

pub struct Slots {
    /// Where each lookup's conversation was among the others, or None if it was new.
    stretches: Vec<Option<Stretch>>,
    /// How much of each lookup's prompt another conversation has too, and so another slot may.
    shared: Vec<u32>,
}

impl Slots {
    pub fn new(lookups: &Lookups) -> Self {
        let mut conversations = Prefixes { nodes: vec![Node::default()], ..Prefixes::default() };
        let mut node_of = HashMap::new();
        for lookup in lookups.iter() {
            node_of.entry(lookup.request.record().conversation_id()).or_insert_with(|| {
                conversations.nodes.push(Node { parent: ROOT, length: 1 });
                conversations.nodes.len() as u32 - 1
            });
        }
        let visit_at = |index| {
            let lookup = lookups.get(index);
            let node = node_of[lookup.request.record().conversation_id()];
            let path = Path { prompt: node, answered: node, ..Path::default() };
            Visit { path, final_tokens: 1, hit: None, ..lookup.visit() }
        };

        let reset_at = lookups.run.info.cache.reset_at_ms;
        let layout = PoolLayout { block_size: 1, has_partial_blocks: false, reset_at };
        let mut stretches = vec![None; lookups.num_indexes()];
        for indexes in lookups.by_replica() {
            replay(&conversations, indexes, visit_at, layout, |index, _, reach| {
                stretches[index] = reach.stretches.first().copied();
            });
        }
        Self { stretches, shared: shared_between_conversations(lookups) }
    }
}

impl CacheModel for Slots {
    fn kind(&self) -> ModelKind {
        ModelKind::Slots
    }

    fn predict(&self, lookup: &Lookup) -> Prediction {
        let shared = self.shared[lookup.index()].max(lookup.opening).saturating_add(lookup.slack);
        let own = match self.stretches[lookup.index()] {
            Some(own) if !own.is_flushed && lookup.ideal.prompted > shared => own,
            // The request has nothing of its own to hit, and gets whatever its slot happens to hold.
            _ => {
                let sizes = if lookup.is_prewarmed() { None } else { Some(0..=UNLIMITED) };
                return Prediction { sizes, least_size: 0, without_limit: 0, size_needed: 0 };
            }
        };
        let slots_needed = own.before + 1;
        let sizes = if lookup.first_miss > lookup.ideal.prompted {
            Some(slots_needed..=UNLIMITED)
        } else if lookup.hit <= shared {
            Some(0..=slots_needed - 1)
        } else {
            None
        };
        let without_limit = lookup.ideal.on_replica;
        Prediction { sizes, least_size: 0, without_limit, size_needed: slots_needed }
    }
}

fn shared_between_conversations(lookups: &Lookups) -> Vec<u32> {
    let prefixes = lookups.prefixes;
    let mut first_user = vec![None; prefixes.nodes.len()];
    let mut is_shared = vec![false; prefixes.nodes.len()];
    for lookup in lookups.iter() {
        let user = lookup.request.record().conversation_id();
        for node in prefixes.ancestry(lookup.visit().path.answered) {
            is_shared[node as usize] |= *first_user[node as usize].get_or_insert(user) != user;
        }
    }
    let mut lengths = vec![0; lookups.num_indexes()];
    for lookup in lookups.iter() {
        let mut nodes = prefixes.ancestry(lookup.visit().path.prompt);
        let deepest = nodes.find(|&node| is_shared[node as usize]).unwrap_or(ROOT);
        lengths[lookup.index()] = prefixes.length(deepest);
    }
    lengths
}
