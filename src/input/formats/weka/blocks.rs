//! A trace's lists of block hashes, as paths in one tree.
//!
//! A request repeats nearly all the hashes of the one before it, so a list is only read from where
//! its text first differs. That makes a folder of a hundred million hashes quick to read.

use std::collections::HashMap;

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::text::shared_bytes;
use crate::base::traced_prompt::block_seed;
use crate::input::formats::fields::normalize_numbers;

/// A list of hashes. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BlockList {
    last_node: usize,
    pub len: usize,
}

pub struct BlockTree {
    scope: u64,
    /// Each node has its parent and its block's seed. Node 0 is the root, and has no block.
    nodes: Vec<(usize, u64)>,
    children: HashMap<(usize, u64), usize>,
}

impl BlockTree {
    pub fn new(scope: u64) -> Self {
        Self { scope, nodes: vec![(0, 0)], children: HashMap::new() }
    }

    /// Adds the list that is written as `json`. `previous` is another list, with its text.
    pub fn add(&mut self, json: &str, previous: (&str, BlockList)) -> Result<BlockList> {
        let (previous_json, previous) = previous;
        let shared = &json.as_bytes()[..shared_bytes(json, previous_json)];
        let (mut list, rest) = match memchr::memrchr(b',', shared) {
            Some(comma) => {
                let unshared = previous_json[comma..].matches(',').count();
                (self.first_of(previous, previous.len - unshared), &json[comma + 1..])
            }
            None => (BlockList::default(), json.strip_prefix('[').ok_or_else(not_hashes)?),
        };
        let rest = rest.strip_suffix(']').ok_or_else(not_hashes)?;
        if rest.trim().is_empty() {
            return Ok(list);
        }
        for item in rest.split(',') {
            let key = (list.last_node, block_seed(parse_hash(item)?, self.scope));
            let last_node = *self.children.entry(key).or_insert(self.nodes.len());
            if last_node == self.nodes.len() {
                self.nodes.push(key);
            }
            list = BlockList { last_node, len: list.len + 1 };
        }
        Ok(list)
    }

    /// The list's first `len` blocks, or all if it has no more.
    pub fn first_of(&self, mut list: BlockList, len: usize) -> BlockList {
        while list.len > len {
            list = BlockList { last_node: self.nodes[list.last_node].0, len: list.len - 1 };
        }
        list
    }

    /// The number of blocks that both lists start with.
    pub fn shared(&self, one: BlockList, other: BlockList) -> usize {
        let mut one = self.first_of(one, other.len);
        let mut other = self.first_of(other, one.len);
        while one != other {
            one = self.first_of(one, one.len - 1);
            other = self.first_of(other, one.len);
        }
        one.len
    }

    /// The seeds of the list's blocks from the index `from` on.
    pub fn seeds(&self, mut list: BlockList, from: usize) -> Vec<u64> {
        let mut seeds = Vec::with_capacity(list.len.saturating_sub(from));
        while list.len > from {
            seeds.push(self.nodes[list.last_node].1);
            list = self.first_of(list, list.len - 1);
        }
        seeds.reverse();
        seeds
    }
}

fn parse_hash(json: &str) -> Result<i128> {
    if let Ok(hash) = json.trim().trim_matches('"').parse() {
        return Ok(hash);
    }
    let value: Value = serde_json::from_str(json).map_err(|_| not_hashes())?;
    normalize_numbers(value).as_i64().map(i128::from).ok_or_else(not_hashes)
}

fn not_hashes() -> Error {
    Error::input("`hash_ids` is not a list of whole numbers")
}
