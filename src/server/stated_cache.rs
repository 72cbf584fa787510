//! The GPU's prefix cache, as far as the server describes it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatedCache {
    /// The number of tokens that every hit is a multiple of.
    pub block_size: Option<u32>,
    /// How many tokens the cache holds, including those of the requests that are running.
    pub capacity_tokens: Option<u64>,
    /// The type of the cached keys and values, such as `fp8`.
    pub value_type: Option<String>,
    /// The number of llama.cpp's slots, each of which holds one conversation.
    pub slots: Option<u32>,
    /// The rule by which the cache picks what to evict, such as `lru`.
    pub eviction_policy: Option<String>,
}

impl StatedCache {
    /// Takes from `other` whatever is not known yet.
    pub(super) fn fill_gaps(&mut self, other: StatedCache) {
        self.block_size = self.block_size.or(other.block_size);
        self.capacity_tokens = self.capacity_tokens.or(other.capacity_tokens);
        self.value_type = self.value_type.take().or(other.value_type);
        self.slots = self.slots.or(other.slots);
        self.eviction_policy = self.eviction_policy.take().or(other.eviction_policy);
    }
}
