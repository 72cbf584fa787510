//! Joining the trees of several shards, by hashes of their prefixes.
//!
//! A hash for every token would give the text away, so there is one for each block and for each
//! node's end. Two shards' prompts that part anywhere else are taken to part at the block before.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::span::Symbol;
use super::tree::{Tree, compact};
use super::{Node, Prefixes, ROOT};

const BLOCK: u32 = 16;

/// Of the prefixes that end within a node, from the shortest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hashes(Vec<u64>);

impl From<Hashes> for String {
    fn from(hashes: Hashes) -> Self {
        STANDARD.encode(Vec::from_iter(hashes.0.into_iter().flat_map(u64::to_le_bytes)))
    }
}

impl TryFrom<String> for Hashes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text)?;
        Ok(Self(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()))
    }
}

/// The lengths of the prefixes that get a hash, in a node that runs from one length to another.
fn hashed_lengths(from: u32, to: u32) -> impl Iterator<Item = u32> {
    (from / BLOCK..to.div_ceil(BLOCK)).map(move |block| (block + 1).saturating_mul(BLOCK).min(to))
}

/// `kept` has each node's number in the tree.
pub(super) fn hashes(tree: &Tree, nodes: &[Node], kept: &[u32]) -> Vec<Hashes> {
    let mut all = vec![Hashes::default()];
    for (&Node(parent, end), &branch) in nodes.iter().zip(kept).skip(1) {
        let mut length = nodes[parent as usize].1;
        let mut hash = all[parent as usize].0.last().copied().unwrap_or(0);
        let mut symbols = tree.symbols(branch, length);
        let own = hashed_lengths(length, end).map(|next| {
            let count = next - std::mem::replace(&mut length, next);
            hash = symbols.by_ref().take(count as usize).fold(hash, extended);
            hash
        });
        all.push(Hashes(own.collect()));
    }
    all
}

fn extended(hash: u64, symbol: Symbol) -> u64 {
    match symbol {
        Symbol::Token(token) => xxh3_64_with_seed(&token.to_le_bytes(), hash),
        Symbol::Named(name, at) => {
            xxh3_64_with_seed(&(u128::from(name) << 32 | u128::from(at)).to_le_bytes(), hash)
        }
    }
}

impl Prefixes {
    pub(super) fn hashes_fit(&self) -> bool {
        let fits = |(&Node(parent, length), own): (&Node, &Hashes)| {
            hashed_lengths(self.length(parent), length).count() == own.0.len()
        };
        self.hashes.is_empty()
            || self.hashes.len() == self.nodes.len()
                && self.nodes.iter().zip(&self.hashes).all(fits)
    }

    /// None unless all have hashes.
    pub fn merge(shards: Vec<Self>) -> Option<Self> {
        let mut merged = Self::default();
        let (mut all, mut by_hash) = (vec![Node(ROOT, 0)], HashMap::new());
        for mut shard in shards {
            let mut numbers = vec![ROOT];
            for (&Node(parent, end), own) in
                shard.nodes.iter().zip(shard.hashes.get(..shard.nodes.len())?).skip(1)
            {
                let mut above = numbers[parent as usize];
                for (length, &hash) in hashed_lengths(shard.length(parent), end).zip(&own.0) {
                    let node = *by_hash.entry((hash, length)).or_insert_with(|| {
                        all.push(Node(above, length));
                        all.len() as u32 - 1
                    });
                    add_ancestor(&mut all, node, above);
                    above = node;
                }
                numbers.push(above);
            }
            for path in shard.conversations.values_mut().flatten() {
                (path.prompt, path.answered) =
                    (numbers[path.prompt as usize], numbers[path.answered as usize]);
            }
            merged.conversations.append(&mut shard.conversations);
            (merged.template, merged.opening_tokens) = (shard.template, shard.opening_tokens);
        }
        merged.nodes = compact(&all, &mut merged.conversations).0;
        Some(merged)
    }
}

/// Two shards may know different prefixes of one node, which then go into one line by length.
fn add_ancestor(all: &mut [Node], mut node: u32, mut ancestor: u32) {
    loop {
        let parent = all[node as usize].0;
        match all[ancestor as usize].1.cmp(&all[parent as usize].1) {
            std::cmp::Ordering::Equal => return,
            std::cmp::Ordering::Less => node = parent,
            std::cmp::Ordering::Greater => {
                all[node as usize].0 = ancestor;
                (node, ancestor) = (ancestor, parent);
            }
        }
    }
}
