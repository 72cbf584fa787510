//! What every model of a cache has to say.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::lookups::{Lookup, Lookups};
use crate::base::packed::{Packed, PackedCounts};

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

pub trait CacheModel {
    fn kind(&self) -> ModelKind;
    fn predict(&self, lookup: &Lookup) -> Prediction;
}

/// What a model makes of one request's hit.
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

/// A prediction for each lookup that has a count, by its index.
#[derive(Default)]
pub struct Predictions {
    num_indexes: usize,
    /// Each entry is `NO_PREDICTION`, `WITHOUT_SIZES` or `WITH_SIZES`.
    states: Packed,
    smallest: Packed,
    /// Each is one too large, so that `UNLIMITED` is zero and takes no room.
    largest: Packed,
    least_size: Packed,
    without_limit: PackedCounts,
    size_needed: Packed,
}

const NO_PREDICTION: u64 = 0;
const WITHOUT_SIZES: u64 = 1;
const WITH_SIZES: u64 = 2;

impl Predictions {
    pub fn of(lookups: &Lookups, predict: impl Fn(&Lookup) -> Prediction) -> Self {
        let mut all = Self { num_indexes: lookups.num_indexes(), ..Self::default() };
        for lookup in lookups.counted() {
            let index = lookup.index();
            let Prediction { sizes, least_size, without_limit, size_needed } = predict(&lookup);
            all.states.set(index, if sizes.is_some() { WITH_SIZES } else { WITHOUT_SIZES });
            if let Some(sizes) = sizes {
                all.smallest.set(index, *sizes.start());
                all.largest.set(index, sizes.end().wrapping_add(1));
            }
            all.least_size.set(index, least_size);
            all.without_limit.set(index, without_limit);
            all.size_needed.set(index, size_needed);
        }
        all
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<Prediction> {
        let sizes = match self.states.get(index) {
            NO_PREDICTION => return None,
            WITHOUT_SIZES => None,
            _ => Some(self.smallest.get(index)..=self.largest.get(index).wrapping_sub(1)),
        };
        Some(Prediction {
            sizes,
            least_size: self.least_size.get(index),
            without_limit: self.without_limit.get(index),
            size_needed: self.size_needed.get(index),
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Prediction> + Clone {
        (0..self.num_indexes).filter_map(|index| self.get(index))
    }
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
