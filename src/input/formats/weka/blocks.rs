//! A trace's lists of block hashes, as paths in one tree.
//!
//! A request repeats nearly all the hashes of the one before it, so a list is only read from where
//! its text first differs. That makes a folder of a hundred million hashes quick to read.

use std::collections::HashMap;

use memchr::memmem;
use serde_json::Value;

use crate::base::blocks::block_seed;
use crate::base::error::{Error, Result};
use crate::base::text::shared_bytes;
use crate::input::values::normalize_numbers;

/// A list of hashes. The default is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BlockList {
    last_node: usize,
    pub len: usize,
}

struct Node {
    parent: usize,
    seed: u64,
    /// Nodes that were added one after another form a run, within which an ancestor is found by
    /// subtraction. This is the number of the run's nodes up to this one.
    run_length: usize,
}

pub struct BlockTree {
    scope: u64,
    /// Node 0 is the root, and has no block.
    nodes: Vec<Node>,
    /// The first node of each run, by its parent and its seed.
    runs: HashMap<(usize, u64), usize>,
}

/// Puts quotes in the place of the brackets around each list of hashes. The JSON parser then passes
/// over it as text, ten times as fast as over its numbers, and no line or column moves.
pub fn quote_hash_lists(json: &mut String) {
    let finder = memmem::Finder::new(r#""hash_ids":"#);
    let mut position = 0;
    while let Some(found) = finder.find(&json.as_bytes()[position..]) {
        position += found + finder.needle().len();
        let value = json[position..].trim_start_matches(' ');
        let start = json.len() - value.len();
        // A text cannot hold a line break, a tab or a quote.
        let Some(length) = memchr::memchr3(b']', b'\n', b'"', value.as_bytes()) else { break };
        let list = &value.as_bytes()[..=length];
        if list[0] == b'[' && list[length] == b']' && memchr::memchr2(b'\t', b'\r', list).is_none()
        {
            position = start + length;
            json.replace_range(start..=start, "\"");
            json.replace_range(position..=position, "\"");
        }
    }
}

impl BlockTree {
    pub fn new(scope: u64) -> Self {
        Self {
            scope,
            nodes: vec![Node { parent: 0, seed: 0, run_length: 0 }],
            runs: HashMap::new(),
        }
    }

    /// Adds a list, given as its `items` with commas between them. `previous` is another list.
    pub fn add(&mut self, items: &str, previous: (&str, BlockList)) -> Result<BlockList> {
        if items.trim().is_empty() {
            return Ok(BlockList::default());
        }
        let (previous_items, previous) = previous;
        let shared = &items.as_bytes()[..shared_bytes(items, previous_items)];
        let (mut list, rest) = match memchr::memrchr(b',', shared) {
            Some(comma) => {
                let unshared = previous_items[comma..].matches(',').count();
                (self.first_of(previous, previous.len - unshared), &items[comma + 1..])
            }
            None => (BlockList::default(), items),
        };
        for item in rest.split(',') {
            let last_node = self.child(list.last_node, block_seed(parse_hash(item)?, self.scope));
            list = BlockList { last_node, len: list.len + 1 };
        }
        Ok(list)
    }

    /// Finds or adds the node.
    fn child(&mut self, parent: usize, seed: u64) -> usize {
        let new = self.nodes.len();
        let run_length = match self.nodes.get(parent + 1) {
            None => self.nodes[parent].run_length + 1,
            Some(next) if next.parent == parent && next.seed == seed => return parent + 1,
            Some(_) => match *self.runs.entry((parent, seed)).or_insert(new) {
                known if known < new => return known,
                _ => 1,
            },
        };
        self.nodes.push(Node { parent, seed, run_length });
        new
    }

    /// The list's first `len` blocks, or all if it has no more.
    pub fn first_of(&self, mut list: BlockList, len: usize) -> BlockList {
        while list.len > len {
            let steps = self.nodes[list.last_node].run_length.min(list.len - len);
            let last_node = self.nodes[list.last_node + 1 - steps].parent;
            list = BlockList { last_node, len: list.len - steps };
        }
        list
    }

    /// The number of blocks that both lists start with.
    pub fn shared(&self, one: BlockList, other: BlockList) -> usize {
        let mut one = self.first_of(one, other.len);
        let mut other = self.first_of(other, one.len);
        while one != other {
            let steps =
                self.nodes[one.last_node].run_length.min(self.nodes[other.last_node].run_length);
            one = self.first_of(one, one.len - steps);
            other = self.first_of(other, one.len);
        }
        one.len
    }

    /// The seeds of the list's blocks from the index `from` on.
    pub fn seeds(&self, list: BlockList, from: usize) -> Vec<u64> {
        let mut seeds = vec![0; list.len.saturating_sub(from)];
        let mut node = list.last_node;
        for seed in seeds.iter_mut().rev() {
            *seed = self.nodes[node].seed;
            node = self.nodes[node].parent;
        }
        seeds
    }
}

/// What lies between the brackets of a list, or between the quotes that have taken their place.
pub fn items_of(json: &str) -> Result<&str> {
    let inner = json.strip_prefix(['[', '"']).and_then(|rest| rest.strip_suffix([']', '"']));
    inner.ok_or_else(not_hashes)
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
