//! A pool of blocks that takes the least recently released one, as vLLM's does.

use super::lookups::Lookup;
use super::model::{CacheModel, ModelKind, Prediction, UNLIMITED};

pub struct BlockPool;

impl CacheModel for BlockPool {
    fn kind(&self) -> ModelKind {
        ModelKind::BlockPool
    }

    fn predict(&self, lookup: &Lookup) -> Prediction {
        let smallest = lookup.distance_of(lookup.last_kept());
        let largest = largest_size_without(lookup, lookup.first_miss);
        Prediction {
            sizes: if lookup.is_prewarmed() { None } else { Some(smallest..=largest) },
            least_size: lookup.ideal.decoding_room,
            without_limit: lookup.ideal.on_replica,
            size_needed: lookup.distance_of(lookup.ideal.on_replica),
        }
    }
}

/// The largest pool in which the prompt's n-th token can miss.
pub fn largest_size_without(lookup: &Lookup, token: u32) -> u64 {
    // Some servers keep no answers, and a model may spell one in other tokens than its tokenizer.
    if token > lookup.ideal.prompted {
        return UNLIMITED;
    }
    match lookup.ideal.locate(token) {
        Some((distance, stretch)) if !stretch.is_flushed => distance - 1,
        _ => UNLIMITED,
    }
}
