//! The blocks of a traced message, which stand for its text.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// A seed and a length in tokens. Equal seeds give equal text.
pub type Block = (u64, u32);

/// Most traces number their new blocks consecutively, so blocks are kept as runs. Listed one by
/// one, those of a thousand agents would take hundreds of megabytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blocks(Box<[BlockRun]>);

/// Blocks of one length, with consecutive seeds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockRun {
    pub first_seed: u64,
    pub tokens_each: u32,
    pub count: u32,
}

/// Equal hashes mean equal blocks within one `scope`, and consecutive hashes get consecutive seeds.
pub fn block_seed(hash: i128, scope: u64) -> u64 {
    let high_bits = hash >> 32;
    xxh3_64_with_seed(&high_bits.to_le_bytes(), scope).wrapping_add(u64::from(hash as u32))
}

impl BlockRun {
    fn block(self, index: u32) -> Block {
        (self.first_seed.wrapping_add(index.into()), self.tokens_each)
    }
}

impl Blocks {
    pub fn from_runs(runs: Vec<BlockRun>) -> Self {
        Self(runs.into())
    }

    pub fn runs(&self) -> &[BlockRun] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = Block> {
        self.0.iter().flat_map(|&run| (0..run.count).map(move |index| run.block(index)))
    }

    pub fn tokens(&self) -> u32 {
        self.0.iter().map(|run| run.tokens_each * run.count).sum()
    }
}

impl FromIterator<Block> for Blocks {
    fn from_iter<I: IntoIterator<Item = Block>>(blocks: I) -> Self {
        let mut runs: Vec<BlockRun> = Vec::new();
        for (seed, tokens) in blocks {
            match runs.last_mut() {
                Some(run) if run.block(run.count) == (seed, tokens) => run.count += 1,
                _ => runs.push(BlockRun { first_seed: seed, tokens_each: tokens, count: 1 }),
            }
        }
        Self(runs.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    #[test]
    fn consecutive_hashes_are_one_run() {
        let blocks: Blocks = (1..1000).map(|hash| (block_seed(hash, 7), 64)).collect();
        assert_eq!(blocks.0.len(), 1);
    }

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn blocks_come_back_as_they_went_in(given in prop::collection::vec((-2..2i64, 1..3u32), 0..20)) {
            let given = Vec::from_iter(given.into_iter().map(|(seed, tokens)| (seed as u64, tokens)));
            let blocks = Blocks::from_iter(given.clone());
            prop_assert_eq!(blocks.tokens(), given.iter().map(|block| block.1).sum::<u32>());
            prop_assert_eq!(Vec::from_iter(blocks.iter()), given);
        }
    }
}
