//! What every model of a cache has to say.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::lookups::Lookup;

/// A size that stands for a cache without a limit.
pub const UNLIMITED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelKind {
    BlockPool,
    RadixTree,
    Checkpoints,
    ChunkedTier,
    /// Its size is a number of conversations.
    Slots,
    /// Its size is a time in milliseconds.
    Expiry,
}

impl ModelKind {
    /// Whether such a cache hits about what a pool of blocks of its size would.
    pub fn follows_curve(self) -> bool {
        matches!(self, Self::BlockPool | Self::RadixTree | Self::ChunkedTier)
    }
}

pub trait CacheModel: Sync {
    fn kind(&self) -> ModelKind;
    fn predict(&self, lookup: &Lookup) -> Prediction;
}

/// What a model makes of one request's hit.
#[derive(Clone)]
pub struct Prediction {
    /// The sizes at which the cache gives this hit, to within a block. None if there is no such size.
    pub sizes: Option<RangeInclusive<u64>>,
    /// The room that the running requests needed, whatever this one hit.
    pub least_size: u64,
    /// What the request would have hit in a cache of this kind that had no limit.
    pub without_limit: u32,
    /// The size that it takes to hit all of that.
    pub size_needed: u64,
}

impl Prediction {
    pub fn holds_at(&self, size: u64) -> bool {
        self.sizes.as_ref().is_some_and(|sizes| sizes.contains(&size))
    }

    /// Whether the request got less than a cache without a limit gives, or a hit that none gives.
    pub fn is_miss(&self) -> bool {
        !self.holds_at(UNLIMITED)
    }
}
