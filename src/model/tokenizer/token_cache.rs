//! Tokenizes a text in pieces, and each distinct piece only once. A history is sent again with
//! every turn, and conversations share their openings, so most pieces have been seen before.

use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::cutter::Cutter;
use super::hugging_face::Tokenizer;
use super::word_cache::WordCache;

/// A text this short is counted without keeping its tokens. A prompt has it in one piece with the
/// template's marker before it, so they would not be used again.
const SHORT_TEXT_BYTES: usize = 256;

/// The pieces are spread over this many maps, so that threads seldom wait for one lock, and no map
/// holds them all up while it grows.
const NUM_MAPS: usize = 256;

type KnownPieces = HashMap<u128, Arc<[u32]>>;

pub struct TokenCache<'a> {
    tokenizer: &'a Tokenizer,
    pub cutter: Cutter,
    /// The tokens of each piece that has been encoded, by the hash of its text.
    known: Vec<Mutex<KnownPieces>>,
    words: WordCache,
    /// Once this says so, nothing more is encoded, so that a long text cannot hold up a stop.
    should_stop: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> TokenCache<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        Self::stoppable(tokenizer, &|| false)
    }

    pub fn stoppable(tokenizer: &'a Tokenizer, should_stop: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self {
            tokenizer,
            cutter: Cutter::new(tokenizer),
            known: (0..NUM_MAPS).map(|_| Mutex::default()).collect(),
            words: WordCache::new(),
            should_stop,
        }
    }

    /// The tokens of one piece, or `None` if the tokenizer cannot encode it.
    pub fn tokens(&self, piece: &str) -> Option<Arc<[u32]>> {
        let hash = xxh3_128(piece.as_bytes());
        if let Some(tokens) = self.map_for(hash).get(&hash) {
            return Some(tokens.clone());
        }
        if (self.should_stop)() {
            return None;
        }
        // The lock is not held while encoding, so another thread may store the same piece first.
        let tokens = self.encode(piece)?.into();
        Some(self.map_for(hash).entry(hash).or_insert(tokens).clone())
    }

    /// The number of tokens in a whole text, or `None` if the tokenizer cannot encode it.
    pub fn count(&self, text: &str) -> Option<u32> {
        if text.len() <= SHORT_TEXT_BYTES {
            return Some(self.encode(text)?.len() as u32);
        }
        let mut count = 0;
        for piece in self.cutter.cut(text) {
            count += self.tokens(piece)?.len() as u32;
        }
        Some(count)
    }

    /// Gives up the room of all the pieces so far.
    pub fn forget(&self) {
        for map in &self.known {
            *lock(map) = HashMap::default();
        }
    }

    /// The number of tokens in the texts that are kept, each of which was encoded once.
    #[cfg(test)]
    pub fn tokens_encoded(&self) -> usize {
        let tokens_in = |map| lock(map).values().map(|tokens| tokens.len()).sum::<usize>();
        self.known.iter().map(tokens_in).sum()
    }

    fn encode(&self, text: &str) -> Option<Vec<u32>> {
        self.words.encode(&self.cutter.cut_into_words(text), self.tokenizer).ok()
    }

    fn map_for(&self, hash: u128) -> MutexGuard<'_, KnownPieces> {
        lock(&self.known[hash as usize % NUM_MAPS])
    }
}

fn lock(map: &Mutex<KnownPieces>) -> MutexGuard<'_, KnownPieces> {
    map.lock().expect("no holder panics")
}
