//! Dividing a run among machines. Whatever is numbered is dealt to the shards round-robin.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One machine's part of a run that several share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// The shard's position, counted from 0.
    pub index: usize,
    /// How many shards the run has.
    pub count: usize,
}

/// A local run is shard 0 of 1.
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
    /// How many of `total` things this shard is dealt. All the shards' shares add up to the total.
    pub(crate) fn share(self, total: usize) -> usize {
        let even_share = total / self.count;
        let left_over = total % self.count;
        if self.index < left_over { even_share + 1 } else { even_share }
    }

    /// The whole run's number for the thing that this shard numbers `local`.
    pub(crate) fn global(self, local: usize) -> usize {
        local * self.count + self.index
    }
}

/// The conversations that a shard is dealt, in the first pass over the input and in any later ones.
/// The shard numbers them from 0, and `local` is such a number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct InputShare {
    pub shard: Shard,
    /// How many conversations the whole input has.
    pub input_len: usize,
}

impl InputShare {
    /// The share of a local run, which is the whole input.
    pub fn whole(input_len: usize) -> Self {
        Self { shard: Shard::default(), input_len }
    }

    /// How many conversations the shard is dealt in the first pass.
    pub fn first_pass(self) -> usize {
        self.shard.share(self.input_len)
    }

    /// How many conversations the shard is dealt before it gets the same ones again.
    pub fn period(self) -> usize {
        self.input_len / gcd(self.input_len, self.shard.count)
    }

    /// The conversation's index in the input.
    pub fn input_index(self, local: usize) -> usize {
        self.shard.global(local) % self.input_len
    }

    /// The pass over the input that the conversation is dealt in, counted from 0.
    pub fn pass(self, local: usize) -> usize {
        self.shard.global(local) / self.input_len
    }
}

/// The greatest common divisor, by Euclid's algorithm.
pub fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Names the shards for a message, as `shard 2` or `shards 0, 2, 5`.
pub fn listed(indexes: &[usize]) -> String {
    const MOST_LISTED: usize = 12;
    let numbers: Vec<String> = indexes.iter().take(MOST_LISTED).map(usize::to_string).collect();
    let numbers = numbers.join(", ");
    if indexes.len() == 1 {
        format!("shard {numbers}")
    } else if indexes.len() <= MOST_LISTED {
        format!("shards {numbers}")
    } else {
        format!("shards {numbers} and {} more", indexes.len() - MOST_LISTED)
    }
}
