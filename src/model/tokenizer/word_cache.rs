//! Tokenizes each distinct word only once. Looking a word up takes a small part of the time that a
//! tokenizer takes for it, and a few thousand words make up most of a text, and all of a generated one.

use std::sync::Mutex;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::hugging_face::Tokenizer;
use crate::base::error::Result;

/// A thread keeps the first so many words that it meets, which takes about 2 MB. The common ones
/// are among them.
const MOST_WORDS: usize = 100_000;
/// Longer ones seldom come again. They are code, or a script without spaces.
const LONGEST_WORD_BYTES: usize = 32;

pub struct WordCache {
    /// Each of rayon's threads has its own words, so that none waits for another's lock.
    by_thread: Vec<Mutex<KnownWords>>,
}

/// The entries are small, since a look-up's time is that of its misses in the processor's cache.
#[derive(Default)]
struct KnownWords {
    /// Each word is known by the hash of its text.
    words: HashMap<u64, WordTokens>,
    /// These are the tokens of all the words that have several.
    tokens: Vec<u32>,
}

#[derive(Clone, Copy)]
enum WordTokens {
    One(u32),
    Several { start: u32, len: u16 },
}

impl WordCache {
    pub fn new() -> Self {
        Self { by_thread: (0..rayon::current_num_threads()).map(|_| Mutex::default()).collect() }
    }

    /// The tokens of all the words, joined.
    pub fn encode(&self, words: &[&str], tokenizer: &Tokenizer) -> Result<Vec<u32>> {
        let thread = rayon::current_thread_index().unwrap_or(0) % self.by_thread.len();
        let mut known = self.by_thread[thread].lock().expect("no holder panics");
        let mut tokens = Vec::with_capacity(2 * words.len());
        for word in words {
            let hash = xxh3_64(word.as_bytes());
            match known.words.get(&hash) {
                Some(&WordTokens::One(token)) => tokens.push(token),
                Some(&WordTokens::Several { start, len }) => {
                    tokens.extend_from_slice(&known.tokens[start as usize..][..len.into()]);
                }
                None => {
                    let own = tokenizer.encode(word)?;
                    if word.len() <= LONGEST_WORD_BYTES && known.words.len() < MOST_WORDS {
                        known.add(hash, &own);
                    }
                    tokens.extend(own);
                }
            }
        }
        Ok(tokens)
    }
}

impl KnownWords {
    fn add(&mut self, hash: u64, tokens: &[u32]) {
        if let [token] = tokens {
            self.words.insert(hash, WordTokens::One(*token));
            return;
        }
        let start = self.tokens.len() as u32;
        self.words.insert(hash, WordTokens::Several { start, len: tokens.len() as u16 });
        self.tokens.extend_from_slice(tokens);
    }
}
