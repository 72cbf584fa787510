//! Token counts of many texts, each distinct one tokenized once and on every core.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

const BATCH: usize = 256;

#[derive(Default)]
pub struct Counts(HashMap<u128, u32>);

impl Counts {
    /// Works through the texts in order for as long as `go_on(done, total)`.
    pub fn of(
        texts: &[impl AsRef<str> + Sync],
        count: impl Fn(&str) -> Option<u32> + Sync,
        mut go_on: impl FnMut(u64, u64) -> bool,
    ) -> Self {
        let mut seen = HashSet::new();
        let keyed = texts.iter().map(|text| (key(text.as_ref()), text.as_ref()));
        let distinct: Vec<(u128, &str)> = keyed.filter(|(key, _)| seen.insert(*key)).collect();
        let mut counts = HashMap::with_capacity(distinct.len());
        for (number, batch) in distinct.chunks(BATCH).enumerate() {
            if !go_on((number * BATCH) as u64, distinct.len() as u64) {
                break;
            }
            counts
                .par_extend(batch.par_iter().filter_map(|(key, text)| Some((*key, count(text)?))));
        }
        Self(counts)
    }

    /// None for a text that was not reached, or that the tokenizer cannot encode.
    pub fn get(&self, text: &str) -> Option<u32> {
        self.0.get(&key(text)).copied()
    }
}

fn key(text: &str) -> u128 {
    xxh3_128(text.as_bytes())
}
