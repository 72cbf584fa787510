//! Tokenizes each distinct word only once. Looking a word up takes a small part of the time that a
//! tokenizer takes for it, and a few thousand words make up most of a text, and all of a generated one.

use std::ops::Range;
use std::sync::Mutex;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::hugging_face::Tokenizer;

/// A thread keeps the first so many words that it meets, which takes about 5 MB. The common ones
/// are among them.
const MOST_WORDS: usize = 100_000;
/// Longer ones seldom come again. They are code, or a script without spaces.
const LONGEST_WORD_BYTES: usize = 32;

pub struct WordCache {
    /// Each of rayon's threads has its own words, so that none waits for another's lock.
    by_thread: Vec<Mutex<KnownWords>>,
}

/// The tokens lie in one vector, since following a pointer for each word would miss the processor's
/// cache.
#[derive(Default)]
struct KnownWords {
    tokens: Vec<u32>,
    /// Where each word's tokens are, by the hash of its text.
    places: HashMap<u128, Range<usize>>,
}

impl WordCache {
    pub fn new() -> Self {
        Self { by_thread: (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect() }
    }

    /// The tokens of all the words, or `None` if the tokenizer cannot encode one of them.
    pub fn encode(&self, words: &[&str], tokenizer: &Tokenizer) -> Option<Vec<u32>> {
        let thread = rayon::current_thread_index().unwrap_or(0) % self.by_thread.len();
        let mut known = self.by_thread[thread].lock().expect("no holder panics");
        let mut tokens = Vec::with_capacity(words.len());
        for word in words {
            let hash = xxh3_128(word.as_bytes());
            if let Some(place) = known.places.get(&hash) {
                tokens.extend_from_slice(&known.tokens[place.clone()]);
                continue;
            }
            let own = tokenizer.encode(word).ok()?;
            tokens.extend_from_slice(&own);
            if word.len() <= LONGEST_WORD_BYTES && known.places.len() < MOST_WORDS {
                let start = known.tokens.len();
                known.places.insert(hash, start..start + own.len());
                known.tokens.extend(own);
            }
        }
        Some(tokens)
    }
}
