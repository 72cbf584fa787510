//! A prefix cache of whole blocks that evicts the least recently used, as vLLM's does.

use lru::LruCache;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Every block is written to both tiers, so the offload tier adds only what it holds beyond the
/// GPU tier.
pub struct PrefixCache {
    block_size: usize,
    gpu: BlockPool,
    offload: BlockPool,
}

/// The tokens of one prompt that each tier supplies.
#[derive(Clone, Copy)]
pub struct TierHits {
    pub gpu: usize,
    pub offload: usize,
}

impl PrefixCache {
    pub fn new(gpu_tokens: usize, offload_tokens: usize, block_size: usize) -> Self {
        Self {
            block_size,
            gpu: BlockPool::new(gpu_tokens / block_size),
            offload: BlockPool::new(offload_tokens / block_size),
        }
    }

    /// Looks a prompt up. The blocks that it misses take their room at once, but they can be hit
    /// only after `mark_computed` or `store`.
    pub fn admit(&mut self, prompt: &[u32], salt: u64) -> TierHits {
        let keys = self.block_keys(prompt, salt);
        // The prompt's last token is always computed, so its block cannot be a hit.
        let usable = &keys[..prompt.len().saturating_sub(1) / self.block_size];
        let gpu_blocks = self.gpu.leading_hits(usable);
        let offload_blocks = self.offload.leading_hits(&usable[gpu_blocks..]);
        self.gpu.touch(&keys);
        self.offload.touch(&keys);
        TierHits { gpu: gpu_blocks * self.block_size, offload: offload_blocks * self.block_size }
    }

    /// Lets later prompts hit those blocks of an admitted prompt that have not been evicted.
    pub fn mark_computed(&mut self, tokens: &[u32], salt: u64) {
        let keys = self.block_keys(tokens, salt);
        self.gpu.mark_computed(&keys);
        self.offload.mark_computed(&keys);
    }

    /// Adds blocks that later prompts can hit at once.
    pub fn store(&mut self, tokens: &[u32], salt: u64) {
        let keys = self.block_keys(tokens, salt);
        for pool in [&mut self.gpu, &mut self.offload] {
            pool.touch(&keys);
            pool.mark_computed(&keys);
        }
    }

    pub fn clear(&mut self, offload_too: bool) {
        self.gpu.blocks.clear();
        if offload_too {
            self.offload.blocks.clear();
        }
    }

    pub fn gpu_blocks_used(&self) -> usize {
        self.gpu.blocks.len()
    }

    /// Hashes each whole block with the previous block's key as the seed, so that equal keys mean
    /// equal prefixes.
    fn block_keys(&self, tokens: &[u32], salt: u64) -> Vec<u64> {
        let mut keys = Vec::new();
        let mut key = salt;
        let mut bytes = Vec::new();
        for block in tokens.chunks_exact(self.block_size) {
            bytes.clear();
            bytes.extend(block.iter().flat_map(|token| token.to_le_bytes()));
            key = xxh3_64_with_seed(&bytes, key);
            keys.push(key);
        }
        keys
    }
}

/// The blocks of one tier.
struct BlockPool {
    capacity_blocks: usize,
    /// Whether each block, found by its key, has been computed.
    blocks: LruCache<u64, bool>,
}

impl BlockPool {
    fn new(capacity_blocks: usize) -> Self {
        Self { capacity_blocks, blocks: LruCache::unbounded() }
    }

    /// Counts the keys up to the first whose block is missing or not yet computed.
    fn leading_hits(&self, keys: &[u64]) -> usize {
        keys.iter().take_while(|key| self.blocks.peek(*key) == Some(&true)).count()
    }

    /// Makes the blocks the most recently used. The tail is touched first so that it is evicted
    /// first, because a block is useless without those before it.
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

    fn by_tier(hits: TierHits) -> [usize; 2] {
        [hits.gpu, hits.offload]
    }

    /// A cache that has seen three prompts. The first was used again before the last came.
    fn used(gpu_tokens: usize, offload_tokens: usize) -> PrefixCache {
        let mut cache = PrefixCache::new(gpu_tokens, offload_tokens, 4);
        for (from, count) in [(0, 12), (100, 12), (0, 12), (200, 8)] {
            cache.store(&tokens(from, count), 0);
        }
        cache
    }

    #[test]
    fn hits_are_whole_blocks_and_spare_the_last_token() {
        let mut cache = PrefixCache::new(100, 0, 4);
        cache.store(&tokens(0, 14), 0);
        assert_eq!(
            [20, 13, 12, 3].map(|count| cache.admit(&tokens(0, count), 0).gpu),
            [12, 12, 8, 0]
        );
    }

    #[test]
    fn a_block_hits_only_once_computed_and_after_the_same_prefix_and_salt() {
        let mut cache = PrefixCache::new(100, 0, 4);
        let first = cache.admit(&tokens(0, 13), 0);
        let second = cache.admit(&tokens(0, 13), 0);
        assert_eq!([first.gpu, second.gpu], [0, 0]);
        cache.mark_computed(&tokens(0, 13), 0);
        assert_eq!(
            [(0, 0), (4, 0), (0, 1)].map(|(from, salt)| cache.admit(&tokens(from, 9), salt).gpu),
            [8, 0, 0]
        );
    }

    #[test]
    fn the_tail_of_the_least_recent_prompt_goes_first() {
        assert_eq!(
            [0, 100, 200].map(|from| used(24, 0).admit(&tokens(from, 13), 0).gpu),
            [12, 4, 8]
        );
    }

    #[test]
    fn the_second_tier_supplies_what_the_first_has_lost() {
        assert_eq!(by_tier(used(24, 28).admit(&tokens(100, 13), 0)), [4, 4]);
        let after_clearing = |offload_too| {
            let mut cache = used(24, 100);
            cache.clear(offload_too);
            by_tier(cache.admit(&tokens(0, 13), 0))
        };
        assert_eq!([false, true].map(after_clearing), [[0, 12], [0, 0]]);
    }
}
