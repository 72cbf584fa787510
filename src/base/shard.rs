//! Dividing a run among machines. Whatever is numbered is dealt round the shards like cards.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Counts from 0.
    pub index: usize,
    pub count: usize,
}

/// A local run.
impl Default for Shard {
    fn default() -> Self {
        Self { index: 0, count: 1 }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

impl Shard {
    /// The shares of all shards add up to the total.
    pub fn share(self, total: usize) -> usize {
        total / self.count + usize::from(self.index < total % self.count)
    }

    /// The whole run's number for the one that this shard counts as `own`.
    pub fn global(self, own: usize) -> usize {
        own * self.count + self.index
    }
}

/// The conversations that a shard is dealt, on through any later passes over the input.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InputShare {
    pub shard: Shard,
    pub input_len: usize,
}

impl InputShare {
    pub fn whole(input_len: usize) -> Self {
        Self { shard: Shard::default(), input_len }
    }

    /// How many it has of the first pass.
    pub fn first_pass(self) -> usize {
        self.shard.share(self.input_len)
    }

    /// After how many it gets the same conversations again.
    pub fn lap(self) -> usize {
        self.input_len / common_factor(self.input_len, self.shard.count)
    }

    pub fn place_in_input(self, own: usize) -> usize {
        self.shard.global(own) % self.input_len
    }

    /// Counts from 0.
    pub fn pass(self, own: usize) -> usize {
        self.shard.global(own) / self.input_len
    }
}

pub fn common_factor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { common_factor(b, a % b) }
}

/// `shard 2`, or `shards 0, 2, 5`.
pub fn listed(indexes: &[usize]) -> String {
    const MOST_LISTED: usize = 12;
    let numbers = Vec::from_iter(indexes.iter().take(MOST_LISTED).map(usize::to_string)).join(", ");
    match indexes.len() {
        1 => format!("shard {numbers}"),
        count if count <= MOST_LISTED => format!("shards {numbers}"),
        count => format!("shards {numbers} and {} more", count - MOST_LISTED),
    }
}
