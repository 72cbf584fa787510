//! Joining the trees of several shards, by hashes of their prefixes.
//!
//! A hash for every token would give the text away, so there is one for each block and for each
//! node's end. Two shards' prompts that part anywhere else are taken to part at the block before.

use std::cmp::Ordering;
use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::span::Symbol;
use super::tree::{Tree, compact};
use super::{Node, Prefixes, ROOT};

const BLOCK_TOKENS: u32 = 16;

/// The hashes of the prefixes that end within one node, from the shortest to the longest. A file
/// holds them as the base64 of their little-endian bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hashes(Vec<u64>);

impl From<Hashes> for String {
    fn from(hashes: Hashes) -> Self {
        let bytes: Vec<u8> = hashes.0.into_iter().flat_map(u64::to_le_bytes).collect();
        STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for Hashes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text)?;
        let (words, _remainder) = bytes.as_chunks();
        Ok(Self(words.iter().copied().map(u64::from_le_bytes).collect()))
    }
}

/// The lengths of the prefixes that get a hash, in a node that runs from length `start` to length
/// `end`. They are the ends of the blocks within the node, and the node's own end.
fn hashed_lengths(start: u32, end: u32) -> impl Iterator<Item = u32> {
    let blocks = start / BLOCK_TOKENS..end.div_ceil(BLOCK_TOKENS);
    blocks.map(move |block| (block + 1).saturating_mul(BLOCK_TOKENS).min(end))
}

/// Hashes the prefixes within each of the compacted `nodes`. `numbers_in_tree` has each node's
/// number in `tree`, which holds its tokens.
pub(super) fn hashes(tree: &Tree, nodes: &[Node], numbers_in_tree: &[u32]) -> Vec<Hashes> {
    // The root is the empty prefix, which has no hash.
    let mut by_node = vec![Hashes::default()];
    for (&Node(parent, end), &number) in nodes.iter().zip(numbers_in_tree).skip(1) {
        let Node(_, start) = nodes[parent as usize];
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
    /// Whether there are no hashes at all, or else the right number for every node.
    pub(super) fn hashes_fit(&self) -> bool {
        if self.hashes.is_empty() {
            return true;
        }
        if self.hashes.len() != self.nodes.len() {
            return false;
        }
        self.nodes.iter().zip(&self.hashes).all(|(&Node(parent, end), hashes)| {
            hashed_lengths(self.length(parent), end).count() == hashes.0.len()
        })
    }

    /// Joins the shards' trees into one. Returns `None` unless all of them have hashes.
    pub fn merge(shards: Vec<Self>) -> Option<Self> {
        let mut merged = Self::default();
        let mut tree = MergedTree { nodes: vec![Node(ROOT, 0)], by_prefix: HashMap::new() };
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
        for (&Node(parent, end), hashes) in shard.nodes.iter().zip(&shard.hashes).skip(1) {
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
            self.nodes.push(Node(ancestor, length));
            self.nodes.len() as u32 - 1
        });
        self.add_ancestor(node, ancestor);
        node
    }

    /// Puts `ancestor` on the way from `node` to the root. Two shards may know different prefixes
    /// of one node, and the two lines of ancestors are then merged into one, in order of length.
    fn add_ancestor(&mut self, mut node: u32, mut ancestor: u32) {
        loop {
            let Node(parent, length) = self.nodes[node as usize];
            match self.length(ancestor).cmp(&self.length(parent)) {
                Ordering::Equal => return,
                Ordering::Less => node = parent,
                Ordering::Greater => {
                    self.nodes[node as usize] = Node(ancestor, length);
                    node = ancestor;
                    ancestor = parent;
                }
            }
        }
    }

    fn length(&self, node: u32) -> u32 {
        let Node(_, length) = self.nodes[node as usize];
        length
    }
}
