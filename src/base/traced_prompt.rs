//! A traced prompt: its length and the blocks that it shares with others, but no text.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::error::{Error, Result};
use super::text::grouped;

const MOST_TOKENS: u32 = 16_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedPrompt {
    pub tokens: u32,
    block_size: u32,
    /// Equal seeds give equal text.
    block_seeds: Vec<u64>,
    /// For what the hashes don't cover, which no other request shares.
    tail_seed: u64,
}

impl TracedPrompt {
    /// Hashes mean the same within a `scope`. `request` tells this one from every other.
    pub fn new(
        tokens: u32,
        block_size: u32,
        scope: &str,
        hashes: &[i128],
        request: &str,
    ) -> Result<Self> {
        if tokens > MOST_TOKENS || block_size == 0 {
            return Err(Error::input(format!(
                "a request may have up to {} tokens, in blocks of at least 1; this has {tokens} \
                 in blocks of {block_size}",
                grouped(MOST_TOKENS.into())
            )));
        }
        let scope = xxh3_64(scope.as_bytes());
        let block_seeds =
            hashes.iter().map(|hash| xxh3_64_with_seed(&hash.to_le_bytes(), scope)).collect();
        Ok(Self {
            tokens: tokens.max(1),
            block_size,
            block_seeds,
            tail_seed: xxh3_64(request.as_bytes()),
        })
    }

    /// The seed of a last block that is not full, and the part of the block that is left empty.
    pub fn unfilled(&self) -> Option<(u64, std::ops::Range<u32>)> {
        let filled = self.tokens % self.block_size;
        let seed = self.block_seeds.get((self.tokens / self.block_size) as usize)?;
        (filled > 0).then_some((*seed, filled..self.block_size.min(MOST_TOKENS)))
    }

    /// Each stretch's seed and length in tokens.
    pub fn stretches(&self) -> impl Iterator<Item = (u64, u32)> {
        let stretches = self
            .block_seeds
            .iter()
            .map(|&seed| (seed, self.block_size))
            .chain([(self.tail_seed, u32::MAX)]);
        stretches.scan(self.tokens, |left, (seed, size)| {
            let length = size.min(*left);
            *left -= length;
            (length > 0).then_some((seed, length))
        })
    }
}
