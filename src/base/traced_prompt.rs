//! A traced prompt: its length and the blocks that it shares with others, but no text.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::error::{Error, Result};
use super::text::grouped;

pub const MOST_TOKENS: u32 = 16_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedPrompt {
    pub tokens: u32,
    block_size: u32,
    /// Equal seeds give equal text.
    block_seeds: Vec<u64>,
    /// The seed of the tokens that the hashes don't cover, which no other request shares.
    tail_seed: u64,
}

impl TracedPrompt {
    /// Equal hashes mean equal blocks within one `scope`. `request` is a name that no other
    /// request has.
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
        if filled == 0 {
            return None;
        }
        Some((*seed, filled..self.block_size.min(MOST_TOKENS)))
    }

    /// The seed and the length in tokens of each block, and of the tail that follows them.
    pub fn blocks(&self) -> Vec<(u64, u32)> {
        let mut blocks = Vec::new();
        let mut tokens_left = self.tokens;
        for &seed in &self.block_seeds {
            if tokens_left == 0 {
                break;
            }
            let length = self.block_size.min(tokens_left);
            blocks.push((seed, length));
            tokens_left -= length;
        }
        if tokens_left > 0 {
            blocks.push((self.tail_seed, tokens_left));
        }
        blocks
    }
}
