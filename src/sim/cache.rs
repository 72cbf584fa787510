//! A replica's prefix cache: a pool of blocks as vLLM has, above an optional second tier.

use lru::LruCache;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::block_pool::BlockPool;
use super::config::SimConfig;

pub struct PrefixCache {
    block_size: usize,
    needs_checkpoints: bool,
    gpu: BlockPool,
    offload: OffloadTier,
}

/// This holds a copy of all that the GPU computes, so it adds only what it keeps for longer.
struct OffloadTier {
    chunk_size: usize,
    keeps_answers: bool,
    capacity_chunks: usize,
    chunks: LruCache<u64, ()>,
}

/// The tokens of one prompt that each tier supplies.
#[derive(Clone, Copy)]
pub struct TierHits {
    pub gpu: usize,
    pub offload: usize,
}

/// The room that one running request holds.
pub struct Allocation {
    pub hits: TierHits,
    salt: u64,
    keys: Vec<u64>,
    private_blocks: usize,
    /// The numbers of blocks after which the request leaves a checkpoint.
    checkpoints: [usize; 2],
}

impl PrefixCache {
    pub fn new(config: &SimConfig) -> Self {
        let chunk_size = config.offload_chunk_size.unwrap_or(config.block_size);
        Self {
            block_size: config.block_size,
            needs_checkpoints: config.checkpoints,
            gpu: BlockPool::new(config.cache_tokens / config.block_size),
            offload: OffloadTier {
                chunk_size,
                keeps_answers: config.offload_chunk_size.is_none(),
                capacity_chunks: config.offload_tokens / chunk_size,
                chunks: LruCache::unbounded(),
            },
        }
    }

    /// Looks a prompt up and pins its blocks, or returns None if there is no room for them.
    pub fn admit(&mut self, prompt: &[u32], salt: u64) -> Option<Allocation> {
        let keys = keys_of(prompt, self.block_size, salt);
        let private_blocks = prompt.len().div_ceil(self.block_size) - keys.len();
        if !self.gpu.has_room_for(&keys, private_blocks) {
            return None;
        }
        // The prompt's last token is always computed, so its block cannot be a hit.
        let usable = &prompt[..prompt.len().saturating_sub(1)];
        let usable_blocks = usable.len() / self.block_size;
        let cached = self.gpu.leading_hits(&keys[..usable_blocks]);
        let hit_blocks = if self.needs_checkpoints {
            cached.iter().rposition(|block| block.is_checkpoint).map_or(0, |last| last + 1)
        } else {
            cached.len()
        };
        let gpu = hit_blocks * self.block_size;
        let offload = self.offload.tokens_after(gpu, usable, salt);

        self.gpu.pin(&keys);
        self.gpu.take_private(private_blocks);
        let checkpoints = [cached.len(), usable_blocks];
        Some(Allocation {
            hits: TierHits { gpu, offload },
            salt,
            keys,
            private_blocks,
            checkpoints,
        })
    }

    /// Lets later prompts hit this one.
    pub fn mark_computed(&mut self, allocation: &Allocation, prompt: &[u32]) {
        for (index, &key) in allocation.keys.iter().enumerate() {
            if let Some(block) = self.gpu.pinned_mut(key) {
                block.is_computed = true;
                block.is_checkpoint |= allocation.checkpoints.contains(&(index + 1));
            }
        }
        self.offload.store(prompt, allocation.salt);
    }

    /// Gives the request room for this many tokens of prompt and answer.
    pub fn grow(&mut self, allocation: &mut Allocation, tokens: usize) {
        let held = allocation.keys.len() + allocation.private_blocks;
        let needed = tokens.div_ceil(self.block_size).saturating_sub(held);
        self.gpu.take_private(needed);
        allocation.private_blocks += needed;
    }

    /// Lets later prompts hit the answer. `tokens` are the prompt's and the answer's.
    pub fn add_answer(&mut self, allocation: &mut Allocation, tokens: &[u32]) {
        let keys = keys_of(tokens, self.block_size, allocation.salt);
        let added = keys.get(allocation.keys.len()..).unwrap_or_default();
        self.gpu.return_private(std::mem::take(&mut allocation.private_blocks));
        self.gpu.pin(added);
        for &key in added {
            if let Some(block) = self.gpu.pinned_mut(key) {
                block.is_computed = true;
            }
        }
        allocation.keys.extend(added);
        if self.offload.keeps_answers {
            self.offload.store(tokens, allocation.salt);
        }
    }

    pub fn release(&mut self, allocation: &Allocation) {
        self.gpu.return_private(allocation.private_blocks);
        self.gpu.release(&allocation.keys);
    }

    pub fn clear(&mut self, offload_too: bool) {
        self.gpu.clear();
        if offload_too {
            self.offload.chunks.clear();
        }
    }

    pub fn gpu_blocks_in_use(&self) -> usize {
        self.gpu.blocks_in_use()
    }
}

impl OffloadTier {
    /// How many tokens it adds to the `gpu_hit` that open the prompt.
    fn tokens_after(&self, gpu_hit: usize, prompt: &[u32], salt: u64) -> usize {
        if self.capacity_chunks == 0 {
            return 0;
        }
        let keys = keys_of(prompt, self.chunk_size, salt);
        let first = gpu_hit / self.chunk_size;
        let found = keys[first..].iter().take_while(|key| self.chunks.contains(key)).count();
        ((first + found) * self.chunk_size).saturating_sub(gpu_hit)
    }

    /// The tail is touched first, so that it is evicted first.
    fn store(&mut self, tokens: &[u32], salt: u64) {
        let kept = &tokens[..tokens.len().min(self.capacity_chunks * self.chunk_size)];
        for key in keys_of(kept, self.chunk_size, salt).into_iter().rev() {
            self.chunks.put(key, ());
        }
        while self.chunks.len() > self.capacity_chunks {
            self.chunks.pop_lru();
        }
    }
}

/// Hashes each whole block with the previous block's key as the seed, so that equal keys mean equal
/// prefixes.
fn keys_of(tokens: &[u32], block_size: usize, salt: u64) -> Vec<u64> {
    let mut keys = Vec::new();
    let mut key = salt;
    let mut bytes = Vec::new();
    for block in tokens.chunks_exact(block_size) {
        bytes.clear();
        bytes.extend(block.iter().flat_map(|token| token.to_le_bytes()));
        key = xxh3_64_with_seed(&bytes, key);
        keys.push(key);
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(from: u32, count: u32) -> Vec<u32> {
        (from..from + count).collect()
    }

    fn config(cache_tokens: usize, offload_tokens: usize) -> SimConfig {
        SimConfig { cache_tokens, offload_tokens, block_size: 4, ..SimConfig::default() }
    }

    /// Runs a request without an answer, and returns its hits on the GPU and below it.
    fn run(cache: &mut PrefixCache, prompt: &[u32]) -> [usize; 2] {
        let allocation = cache.admit(prompt, 0).unwrap();
        cache.mark_computed(&allocation, prompt);
        cache.release(&allocation);
        [allocation.hits.gpu, allocation.hits.offload]
    }

    /// A cache that has seen three prompts. The first was used again before the last came.
    fn used(config: &SimConfig) -> PrefixCache {
        let mut cache = PrefixCache::new(config);
        for (from, count) in [(0, 12), (100, 12), (0, 12), (200, 8)] {
            run(&mut cache, &tokens(from, count));
        }
        cache
    }

    #[test]
    fn hits_are_whole_blocks_and_spare_the_last_token() {
        let mut cache = PrefixCache::new(&config(100, 0));
        run(&mut cache, &tokens(0, 14));
        assert_eq!(
            [20, 13, 12, 3].map(|count| run(&mut cache, &tokens(0, count))[0]),
            [12, 12, 8, 0]
        );
    }

    #[test]
    fn a_block_hits_only_once_computed_and_after_the_same_prefix_and_salt() {
        let mut cache = PrefixCache::new(&config(100, 0));
        let first = cache.admit(&tokens(0, 13), 0).unwrap();
        let second = cache.admit(&tokens(0, 13), 0).unwrap();
        assert_eq!([first.hits.gpu, second.hits.gpu], [0, 0]);
        cache.mark_computed(&first, &tokens(0, 13));
        assert_eq!(
            [(0, 0), (4, 0), (0, 1)].map(|(from, salt)| cache
                .admit(&tokens(from, 9), salt)
                .unwrap()
                .hits
                .gpu),
            [8, 0, 0]
        );
    }

    #[test]
    fn the_tail_of_the_least_recent_prompt_goes_first() {
        assert_eq!(
            [0, 100, 200].map(|from| run(&mut used(&config(24, 0)), &tokens(from, 13))[0]),
            [12, 4, 8]
        );
    }

    #[test]
    fn a_running_request_keeps_its_blocks_and_others_wait_for_them() {
        let mut cache = PrefixCache::new(&config(24, 0));
        let mut running = cache.admit(&tokens(0, 12), 0).unwrap();
        cache.mark_computed(&running, &tokens(0, 12));
        for from in [100, 200, 300] {
            run(&mut cache, &tokens(from, 12));
        }
        assert_eq!(run(&mut cache, &tokens(0, 13)), [12, 0]);

        cache.grow(&mut running, 13);
        assert!(cache.admit(&tokens(400, 12), 0).is_none());
        cache.release(&running);
        assert!(cache.admit(&tokens(400, 100), 0).is_some());
    }

    #[test]
    fn the_second_tier_supplies_what_the_first_has_lost() {
        assert_eq!(run(&mut used(&config(24, 28)), &tokens(100, 13)), [4, 4]);
        let after_clearing = |offload_chunk_size, offload_too| {
            let mut cache = used(&SimConfig { offload_chunk_size, ..config(24, 100) });
            cache.clear(offload_too);
            run(&mut cache, &tokens(0, 13))
        };
        assert_eq!(after_clearing(None, false), [0, 12]);
        assert_eq!(after_clearing(Some(8), false), [0, 8]);
        assert_eq!(after_clearing(None, true), [0, 0]);
    }

    #[test]
    fn with_checkpoints_the_second_user_of_a_document_misses_and_the_third_hits() {
        let mut cache = PrefixCache::new(&SimConfig { checkpoints: true, ..config(1000, 0) });
        let asking = |question| [tokens(0, 12), tokens(question, 9)].concat();
        assert_eq!(
            [100, 200, 300, 100].map(|question| run(&mut cache, &asking(question))[0]),
            [0, 0, 12, 20]
        );
    }
}
