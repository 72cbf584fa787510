//! A prefix cache of whole blocks that evicts the least recently used, as vLLM's does.

use lru::LruCache;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct PrefixCache {
    block_size: usize,
    /// Every block is written to both, so the second adds only what it holds beyond the first.
    tiers: [Tier; 2],
}

struct Tier {
    capacity_blocks: usize,
    /// Whether each block has been computed. A key covers every token before the block too, so
    /// equal keys mean equal prefixes.
    blocks: LruCache<u64, bool>,
}

impl PrefixCache {
    pub fn new(capacity_tokens: [usize; 2], block_size: usize) -> Self {
        let tier =
            |tokens| Tier { capacity_blocks: tokens / block_size, blocks: LruCache::unbounded() };
        Self { block_size, tiers: capacity_tokens.map(tier) }
    }

    /// The prompt's tokens that each tier supplies; the last one is always computed. The rest of
    /// the prompt takes its room at once, and can be hit when it has been stored.
    pub fn admit(&mut self, prompt: &[u32], salt: u64) -> [usize; 2] {
        let keys = self.keys(prompt, salt);
        let usable = &keys[..prompt.len().saturating_sub(1) / self.block_size];
        let mut found = 0;
        self.tiers.each_mut().map(|tier| {
            let hits = usable[found..]
                .iter()
                .take_while(|key| tier.blocks.peek(*key) == Some(&true))
                .count();
            found += hits;
            tier.touch(&keys);
            hits * self.block_size
        })
    }

    /// The blocks of an admitted prompt that still have their room can be hit from now on.
    pub fn mark_computed(&mut self, tokens: &[u32], salt: u64) {
        let keys = self.keys(tokens, salt);
        self.tiers.iter_mut().for_each(|tier| tier.mark_computed(&keys));
    }

    pub fn store(&mut self, tokens: &[u32], salt: u64) {
        let keys = self.keys(tokens, salt);
        for tier in &mut self.tiers {
            tier.touch(&keys);
            tier.mark_computed(&keys);
        }
    }

    pub fn clear(&mut self, second_tier_too: bool) {
        self.tiers
            .iter_mut()
            .take(1 + usize::from(second_tier_too))
            .for_each(|tier| tier.blocks.clear());
    }

    /// Of the first tier.
    pub fn blocks_used(&self) -> usize {
        self.tiers[0].blocks.len()
    }

    fn keys(&self, tokens: &[u32], salt: u64) -> Vec<u64> {
        let mut bytes = Vec::new();
        let chained = tokens.chunks_exact(self.block_size).scan(salt, |key, block| {
            bytes.clear();
            bytes.extend(block.iter().flat_map(|token| token.to_le_bytes()));
            *key = xxh3_64_with_seed(&bytes, *key);
            Some(*key)
        });
        chained.collect()
    }
}

impl Tier {
    /// Tail first, so that the tail is evicted first: a block is useless without those before it.
    fn touch(&mut self, keys: &[u64]) {
        for &key in keys.iter().take(self.capacity_blocks).rev() {
            self.blocks.get_or_insert(key, || false);
        }
        while self.blocks.len() > self.capacity_blocks {
            self.blocks.pop_lru();
        }
    }

    fn mark_computed(&mut self, keys: &[u64]) {
        for key in keys.iter().take(self.capacity_blocks) {
            if let Some(is_computed) = self.blocks.peek_mut(key) {
                *is_computed = true;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(from: u32, count: u32) -> Vec<u32> {
        (from..from + count).collect()
    }

    /// Three prompts of three blocks, of which the first was used again before the last came.
    fn used(capacity_tokens: [usize; 2]) -> PrefixCache {
        let mut cache = PrefixCache::new(capacity_tokens, 4);
        [(0, 12), (100, 12), (0, 12), (200, 8)]
            .into_iter()
            .for_each(|(from, count)| cache.store(&tokens(from, count), 0));
        cache
    }

    #[test]
    fn hits_are_whole_blocks_and_spare_the_last_token() {
        let mut cache = PrefixCache::new([100, 0], 4);
        cache.store(&tokens(0, 14), 0);
        assert_eq!(
            [20, 13, 12, 3].map(|count| cache.admit(&tokens(0, count), 0)[0]),
            [12, 12, 8, 0]
        );
    }

    #[test]
    fn a_block_hits_only_once_computed_and_after_the_same_prefix_and_salt() {
        let mut cache = PrefixCache::new([100, 0], 4);
        assert_eq!([(); 2].map(|()| cache.admit(&tokens(0, 13), 0)[0]), [0, 0]);
        cache.mark_computed(&tokens(0, 13), 0);
        assert_eq!(
            [(0, 0), (4, 0), (0, 1)].map(|(from, salt)| cache.admit(&tokens(from, 9), salt)[0]),
            [8, 0, 0]
        );
    }

    #[test]
    fn the_tail_of_the_least_recent_prompt_goes_first() {
        assert_eq!(
            [0, 100, 200].map(|from| used([24, 0]).admit(&tokens(from, 13), 0)[0]),
            [12, 4, 8]
        );
    }

    #[test]
    fn the_second_tier_supplies_what_the_first_has_lost() {
        assert_eq!(used([24, 28]).admit(&tokens(100, 13), 0), [4, 4]);
        let after_clearing = |both| {
            let mut cache = used([24, 100]);
            cache.clear(both);
            cache.admit(&tokens(0, 13), 0)
        };
        assert_eq!([false, true].map(after_clearing), [[0, 12], [0, 0]]);
    }
}
