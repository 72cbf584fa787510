//! Random streams that depend on a seed and a purpose, and never on the order of use.

use std::hash::{BuildHasher, RandomState};

use rand::SeedableRng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The generator is named here, because `rand` may change its default one between versions.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// Starts the stream for one purpose. `keys` tell apart the streams of the same purpose.
pub fn rng(seed: u64, purpose: &str, keys: &[u64]) -> Rng {
    let mut hash = xxh3_64_with_seed(purpose.as_bytes(), seed);
    for key in keys {
        hash = xxh3_64_with_seed(&key.to_le_bytes(), hash);
    }
    Rng::seed_from_u64(hash)
}

/// Returns a number that differs in every process and at every call, for what must not repeat.
pub fn unique_number() -> u64 {
    RandomState::new().hash_one(())
}

/// Property tests are seeded too, so that a failure shows on every run or on none.
#[cfg(test)]
pub fn property_config() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}
