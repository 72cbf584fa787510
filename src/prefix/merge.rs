//! Joining the trees of several shards, by hashes of their prefixes.
//!
//! A hash for every token would give the text away, so there is one for each block and for each
//! node's end. Two shards' prompts that part anywhere else are taken to part at the block before.

use std::cmp::Ordering;
use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::hashes::{Hashes, hashed_lengths};
use super::prefixes::{Node, Prefixes, ROOT};
use super::span::Symbol;
use super::tree::{Tree, compact};

/// Hashes the prefixes within each of the compacted `nodes`. `numbers_in_tree` has each node's
/// number in `tree`, which holds its tokens.
pub(super) fn hashes(tree: &Tree, nodes: &[Node], numbers_in_tree: &[u32]) -> Vec<Hashes> {
    // The root is the empty prefix, which has no hash.
    let mut by_node = vec![Hashes::default()];
    for (&Node { parent, length: end }, &number) in nodes.iter().zip(numbers_in_tree).skip(1) {
        let Node { length: start, .. } = nodes[parent as usize];
        // The hashes form a chain, so that each stands for the whole prefix up to its length.
        let mut hash = by_node[parent as usize].0.last().copied().unwrap_or(0);
        let mut symbols = tree.symbols(number, start);
        let mut hashed_length = start;
        let mut node_hashes = Vec::new();
        for length in hashed_lengths(start, end) {
            for symbol in symbols.by_ref().take((length - hashed_length) as usize) {
                hash = chained_hash(hash, symbol);
            }
            hashed_length = length;
            node_hashes.push(hash);
        }
        by_node.push(Hashes(node_hashes));
    }
    by_node
}

/// The hash of a prefix with one more symbol after it.
fn chained_hash(prefix_hash: u64, symbol: Symbol) -> u64 {
    match symbol {
        Symbol::Token(token) => xxh3_64_with_seed(&token.to_le_bytes(), prefix_hash),
        Symbol::Named { name, offset } => {
            let packed = u128::from(name) << 32 | u128::from(offset);
            xxh3_64_with_seed(&packed.to_le_bytes(), prefix_hash)
        }
    }
}

impl Prefixes {
    /// Joins the shards' trees into one. Returns `None` unless all of them have hashes.
    pub fn merge(shards: Vec<Self>) -> Option<Self> {
        let counts_resent = shards.iter().all(|shard| shard.counts_resent);
        let mut merged = Self { counts_resent, ..Self::default() };
        let mut tree =
            MergedTree { nodes: vec![Node { parent: ROOT, length: 0 }], by_prefix: HashMap::new() };
        for mut shard in shards {
            if shard.hashes.len() < shard.nodes.len() {
                return None;
            }
            let new_numbers = tree.add_shard(&shard);
            for path in shard.conversations.values_mut().flatten() {
                path.prompt = new_numbers[path.prompt as usize];
                path.answered = new_numbers[path.answered as usize];
            }
            merged.conversations.append(&mut shard.conversations);
            merged.template = shard.template;
            merged.opening_tokens = shard.opening_tokens;
        }
        let (nodes, _old_numbers) = compact(&tree.nodes, &mut merged.conversations);
        merged.nodes = nodes;
        Some(merged)
    }
}

/// A tree with a node for every prefix that any shard has hashed.
struct MergedTree {
    nodes: Vec<Node>,
    /// Each node's number, by its prefix's hash and length.
    by_prefix: HashMap<(u64, u32), u32>,
}

impl MergedTree {
    /// Adds the shard's prefixes, and returns the number in this tree of each of the shard's nodes.
    fn add_shard(&mut self, shard: &Prefixes) -> Vec<u32> {
        let mut new_numbers = vec![ROOT];
        for (&Node { parent, length: end }, hashes) in shard.nodes.iter().zip(&shard.hashes).skip(1)
        {
            let mut node = new_numbers[parent as usize];
            for (length, &hash) in hashed_lengths(shard.length(parent), end).zip(&hashes.0) {
                node = self.add_prefix(node, hash, length);
            }
            new_numbers.push(node);
        }
        new_numbers
    }

    /// Finds or adds the node of a prefix that extends `ancestor`.
    fn add_prefix(&mut self, ancestor: u32, hash: u64, length: u32) -> u32 {
        let node = *self.by_prefix.entry((hash, length)).or_insert_with(|| {
            self.nodes.push(Node { parent: ancestor, length });
            self.nodes.len() as u32 - 1
        });
        self.add_ancestor(node, ancestor);
        node
    }

    /// Puts `ancestor` on the way from `node` to the root. Two shards may know different prefixes
    /// of one node, and the two lines of ancestors are then merged into one, in order of length.
    fn add_ancestor(&mut self, mut node: u32, mut ancestor: u32) {
        loop {
            let Node { parent, length } = self.nodes[node as usize];
            match self.length(ancestor).cmp(&self.length(parent)) {
                Ordering::Equal => return,
                Ordering::Less => node = parent,
                Ordering::Greater => {
                    self.nodes[node as usize] = Node { parent: ancestor, length };
                    node = ancestor;
                    ancestor = parent;
                }
            }
        }
    }

    fn length(&self, node: u32) -> u32 {
        let Node { length, .. } = self.nodes[node as usize];
        length
    }
}
