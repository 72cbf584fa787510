//! The blocks of one GPU. Running requests pin theirs, and the rest are taken oldest first.

use std::collections::HashMap;

use lru::LruCache;

#[derive(Clone, Copy, Default)]
pub struct Block {
    pub is_computed: bool,
    /// Whether the state of sliding-window or recurrent layers is kept at the block's end.
    pub is_checkpoint: bool,
}

struct PinnedBlock {
    block: Block,
    users: usize,
}

/// A block's key stands for its tokens and for all before them.
pub struct BlockPool {
    capacity: usize,
    pinned: HashMap<u64, PinnedBlock>,
    /// The blocks that one running request has to itself, for its last tokens and its answer.
    private: usize,
    /// The blocks that no request uses. They keep their content until they are taken.
    free: LruCache<u64, Block>,
}

impl BlockPool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, pinned: HashMap::new(), private: 0, free: LruCache::unbounded() }
    }

    pub fn blocks_in_use(&self) -> usize {
        self.pinned.len() + self.private
    }

    /// A prompt that is larger than the pool runs alone, and a pool without blocks holds nobody up.
    pub fn has_room_for(&self, keys: &[u64], private: usize) -> bool {
        let unpinned = keys.iter().filter(|key| !self.pinned.contains_key(key)).count();
        let in_use = self.blocks_in_use();
        in_use + unpinned + private <= self.capacity || in_use == 0 || self.capacity == 0
    }

    /// The blocks for these keys, up to the first that is missing or not yet computed.
    pub fn leading_hits(&self, keys: &[u64]) -> Vec<Block> {
        let find = |key| self.pinned.get(key).map(|pinned| &pinned.block).or(self.free.peek(key));
        let usable = keys.iter().take(self.capacity);
        usable.map_while(find).copied().take_while(|block| block.is_computed).collect()
    }

    pub fn pin(&mut self, keys: &[u64]) {
        for &key in keys {
            let block = self.free.pop(&key).unwrap_or_default();
            self.pinned.entry(key).or_insert(PinnedBlock { block, users: 0 }).users += 1;
        }
        self.evict();
    }

    /// Nothing is preempted, so answers can grow past the pool's size.
    pub fn take_private(&mut self, blocks: usize) {
        self.private += blocks;
        self.evict();
    }

    pub fn return_private(&mut self, blocks: usize) {
        self.private -= blocks;
    }

    pub fn pinned_mut(&mut self, key: u64) -> Option<&mut Block> {
        self.pinned.get_mut(&key).map(|pinned| &mut pinned.block)
    }

    /// The tail goes first, because a block is useless without those before it.
    pub fn release(&mut self, keys: &[u64]) {
        for key in keys.iter().rev() {
            let Some(pinned) = self.pinned.get_mut(key) else { continue };
            pinned.users -= 1;
            if pinned.users == 0 {
                if pinned.block.is_computed {
                    self.free.put(*key, pinned.block);
                }
                self.pinned.remove(key);
            }
        }
        self.evict();
    }

    pub fn clear(&mut self) {
        self.free.clear();
    }

    fn evict(&mut self) {
        while self.free.len() > self.capacity.saturating_sub(self.blocks_in_use()) {
            self.free.pop_lru();
        }
    }
}
