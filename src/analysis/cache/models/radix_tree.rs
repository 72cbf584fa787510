//! A pool that evicts whole nodes of a radix tree, as SGLang's does.
//!
//! A node holds the tokens that one prompt or one answer added, and is split where a later hit ends
//! within it. It goes once its deepest token is out of reach, so a hit ends where a node does.

use std::collections::HashMap;

use super::block_pool::{BlockPool, largest_size_without};
use super::lookups::{Lookup, Lookups};
use super::model::{CacheModel, ModelKind, Prediction, UNLIMITED};
use crate::prefix::Prefixes;

pub struct RadixTree {
    /// There is an entry at each lookup's index.
    borders: Vec<Borders>,
}

/// Where the server's nodes ended, around one hit.
#[derive(Clone, Copy, Default)]
struct Borders {
    /// Whether a node ended where the hit did.
    is_at_hit: bool,
    /// The end of the node that held the first token missed. It can lie beyond the shared prefix.
    after_hit: u32,
}

/// The ends of the server's nodes, by the node of the audit's own tree that they lie in.
struct NodeEnds<'a> {
    prefixes: &'a Prefixes,
    step: u32,
    ends: HashMap<u32, Vec<u32>>,
    /// The length of the prompt that last computed each node.
    computed_to: HashMap<u32, u32>,
}

impl RadixTree {
    pub fn new(lookups: &Lookups) -> Self {
        let mut borders = vec![Borders::default(); lookups.num_indexes()];
        for indexes in lookups.by_replica() {
            let mut tree = NodeEnds {
                prefixes: lookups.prefixes,
                step: lookups.granularity.step,
                ends: HashMap::new(),
                computed_to: HashMap::new(),
            };
            for index in indexes {
                let lookup = lookups.get(index);
                borders[index] = tree.borders(&lookup);
                tree.insert(&lookup);
            }
        }
        Self { borders }
    }
}

impl CacheModel for RadixTree {
    fn kind(&self) -> ModelKind {
        ModelKind::RadixTree
    }

    fn predict(&self, lookup: &Lookup) -> Prediction {
        let mut prediction = BlockPool.predict(lookup);
        let largest = largest_size_without(lookup, lookup.first_miss);
        if largest == UNLIMITED {
            return prediction;
        }
        let Borders { is_at_hit, after_hit } = self.borders[lookup.index()];
        let rest_of_node = u64::from(after_hit.saturating_sub(lookup.first_miss));
        let smallest = lookup.distance_of(lookup.last_kept());
        prediction.sizes = if is_at_hit { Some(smallest..=largest + rest_of_node) } else { None };
        prediction.size_needed = prediction.size_needed.max(largest + rest_of_node);
        prediction
    }
}

impl NodeEnds<'_> {
    fn borders(&self, lookup: &Lookup) -> Borders {
        let mut is_at_hit = lookup.ends_in_opening();
        let mut next_end = None;
        let mut computed_to = 0;
        // The walk goes upwards, so what it finds last is nearest to the hit.
        for node in self.prefixes.ancestry(lookup.visit().path.prompt) {
            let length = self.prefixes.length(node);
            if length.saturating_add(lookup.slack) < lookup.hit {
                break;
            }
            let ends = self.ends.get(&node).map_or(&[][..], Vec::as_slice);
            is_at_hit |= ends.iter().any(|&end| lookup.ends_near(end));
            next_end =
                ends.iter().copied().filter(|&end| end >= lookup.first_miss).min().or(next_end);
            if length >= lookup.first_miss {
                computed_to = self.computed_to.get(&node).copied().unwrap_or(computed_to);
            }
        }
        Borders { is_at_hit, after_hit: next_end.unwrap_or(computed_to) }
    }

    /// What the request missed becomes one node, and its answer another.
    fn insert(&mut self, lookup: &Lookup) {
        let path = lookup.visit().path;
        let prompt = self.prefixes.length(path.prompt);
        for node in self.prefixes.ancestry(path.prompt) {
            if self.prefixes.length(node) <= lookup.hit {
                break;
            }
            self.ends.entry(node).or_default().retain(|&end| end <= lookup.hit);
            self.computed_to.insert(node, prompt);
        }
        for end in [lookup.hit.min(prompt), prompt, self.prefixes.length(path.answered)] {
            let end = end - end % self.step;
            let ends = self.ends.entry(self.prefixes.node_at(path.answered, end)).or_default();
            if !ends.contains(&end) {
                ends.push(end);
            }
        }
    }
}
