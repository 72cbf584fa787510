//! Token counts of many texts. Each distinct text is tokenized once, and every core takes part.

use std::collections::{HashMap, HashSet};

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

/// How many texts are counted between two calls of `go_on`.
const BATCH_LEN: usize = 256;

#[derive(Default)]
pub struct TokenCounts {
    by_text_hash: HashMap<u128, u32>,
}

impl TokenCounts {
    /// Counts the texts in order, for as long as `go_on(done, total)` returns true.
    pub fn count_all(
        texts: &[impl AsRef<str> + Sync],
        count: impl Fn(&str) -> Option<u32> + Sync,
        mut go_on: impl FnMut(u64, u64) -> bool,
    ) -> Self {
        let distinct = distinct_with_hashes(texts);
        let mut by_text_hash = HashMap::with_capacity(distinct.len());
        let mut done = 0;
        for batch in distinct.chunks(BATCH_LEN) {
            if !go_on(done, distinct.len() as u64) {
                break;
            }
            let counted = batch.par_iter().filter_map(|(hash, text)| Some((*hash, count(text)?)));
            by_text_hash.par_extend(counted);
            done += batch.len() as u64;
        }
        Self { by_text_hash }
    }

    /// Returns `None` for a text that was not reached, or that the tokenizer cannot encode.
    pub fn get(&self, text: &str) -> Option<u32> {
        self.by_text_hash.get(&text_hash(text)).copied()
    }
}

/// The first occurrence of each text, after its hash.
fn distinct_with_hashes(texts: &[impl AsRef<str>]) -> Vec<(u128, &str)> {
    let mut seen = HashSet::new();
    let mut distinct = Vec::new();
    for text in texts {
        let text = text.as_ref();
        let hash = text_hash(text);
        if seen.insert(hash) {
            distinct.push((hash, text));
        }
    }
    distinct
}

fn text_hash(text: &str) -> u128 {
    xxh3_128(text.as_bytes())
}
