//! A cache that drops what has gone unused for some time, as hosted APIs do.

use super::lookups::Lookup;
use super::model::{CacheModel, ModelKind, Prediction, UNLIMITED};

pub struct Expiry;

impl CacheModel for Expiry {
    fn kind(&self) -> ModelKind {
        ModelKind::Expiry
    }

    fn predict(&self, lookup: &Lookup) -> Prediction {
        let ideal = lookup.ideal;
        let idle_ms = |token| ideal.locate(token).map_or(0, |(_, stretch)| stretch.idle_ms as u64);
        let shortest = idle_ms(lookup.last_kept());
        let sizes = if lookup.is_prewarmed() {
            None
        } else if lookup.first_miss > ideal.prompted {
            Some(shortest..=UNLIMITED)
        } else {
            // Tokens that were used together expire together, so a hit that ends among them fits no time.
            idle_ms(lookup.first_miss).checked_sub(1).map(|longest| shortest..=longest)
        };
        Prediction {
            sizes,
            least_size: 0,
            without_limit: ideal.on_replica,
            size_needed: idle_ms(ideal.on_replica),
        }
    }
}
