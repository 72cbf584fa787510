//! A prefix cache of whole blocks that evicts the least recently used, as vLLM's does.

use lru::LruCache;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub struct PrefixCache {
    block_size: usize,
    capacity_blocks: usize,
    /// A block's key covers every token before it too, so equal keys mean equal prefixes.
    blocks: LruCache<u64, ()>,
}

impl PrefixCache {
    pub fn new(capacity_tokens: usize, block_size: usize) -> Self {
        Self {
            block_size,
            capacity_blocks: capacity_tokens / block_size,
            blocks: LruCache::unbounded(),
        }
    }

    /// The prompt's tokens that need no computing. The last one always does.
    pub fn look_up(&mut self, prompt: &[u32]) -> usize {
        let keys = self.keys(&prompt[..prompt.len().saturating_sub(1)]);
        let hits = keys.iter().take_while(|key| self.blocks.contains(*key)).count();
        self.touch(&keys[..hits]);
        hits * self.block_size
    }

    pub fn store(&mut self, tokens: &[u32]) {
        self.touch(&self.keys(tokens));
    }

    /// Tail first, so that the tail is evicted first: a block is useless without those before it.
    fn touch(&mut self, keys: &[u64]) {
        for &key in keys.iter().rev() {
            self.blocks.put(key, ());
        }
        while self.blocks.len() > self.capacity_blocks {
            self.blocks.pop_lru();
        }
    }

    fn keys(&self, tokens: &[u32]) -> Vec<u64> {
        let mut bytes = Vec::new();
        let chained = tokens.chunks_exact(self.block_size).scan(0, |key, block| {
            bytes.clear();
            bytes.extend(block.iter().flat_map(|token| token.to_le_bytes()));
            *key = xxh3_64_with_seed(&bytes, *key);
            Some(*key)
        });
        chained.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(from: u32, count: u32) -> Vec<u32> {
        (from..from + count).collect()
    }

    #[test]
    fn hits_are_whole_blocks_and_spare_the_last_token() {
        let mut cache = PrefixCache::new(100, 4);
        cache.store(&tokens(0, 14));
        assert_eq!([20, 13, 12, 3].map(|count| cache.look_up(&tokens(0, count))), [12, 12, 8, 0]);
    }

    #[test]
    fn a_block_hits_only_after_the_same_prefix() {
        let mut cache = PrefixCache::new(100, 4);
        cache.store(&tokens(0, 12));
        assert_eq!(cache.look_up(&tokens(4, 9)), 0);
    }

    #[test]
    fn the_tail_of_the_least_recent_prompt_goes_first() {
        let mut cache = PrefixCache::new(24, 4);
        cache.store(&tokens(0, 12));
        cache.store(&tokens(100, 12));
        cache.look_up(&tokens(0, 13));
        cache.store(&tokens(200, 8));
        assert_eq!([0, 100, 200].map(|from| cache.look_up(&tokens(from, 13))), [12, 4, 8]);
    }
}
