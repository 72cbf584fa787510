//! The simulated model: a chat template, a tokenizer, and answers that follow from the prompt.

use std::cell::RefCell;
use std::collections::HashMap;
use std::num::NonZeroUsize;

use lru::LruCache;
use rand::RngExt;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::base::error::Result;
use crate::base::seed;
use crate::tokenizer::{Tokenizer, Words};

/// The template's markers, outside any vocabulary.
const START: u32 = u32::MAX;
const END: u32 = u32::MAX - 1;
const REMEMBERED_TEXTS: NonZeroUsize = NonZeroUsize::new(1 << 16).unwrap();
/// The tokens in an answer that no limit cuts.
const NATURAL_LENGTH: std::ops::Range<u32> = 16..64;

pub struct Model {
    tokenizer: Tokenizer,
    words: Words,
    /// Each word's token at the start of a text, and after a space.
    word_tokens: HashMap<String, [u32; 2]>,
    /// A history is sent again with every turn. Tokenizing it again would stall other streams.
    encoded: RefCell<LruCache<u128, Box<[u32]>>>,
}

impl Model {
    pub fn new(tokenizer: Tokenizer) -> Result<Self> {
        let encoded = RefCell::new(LruCache::new(REMEMBERED_TEXTS));
        let words = Words::of(&tokenizer)?;
        let with_tokens = |word: &str| {
            Some((
                word.to_owned(),
                tokenizer.encode(&format!("{word} {word}")).ok()?.try_into().ok()?,
            ))
        };
        let word_tokens =
            (0..words.len()).filter_map(|index| with_tokens(words.get(index))).collect();
        Ok(Self { words, word_tokens, tokenizer, encoded })
    }

    /// For a whole prompt, which is unlikely to come again.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_known_words(text).map_or_else(|| self.tokenizer.encode(text), Ok)
    }

    /// Generated and traced prompts are nothing but one-token words. Looking those up is many
    /// times quicker than the tokenizer, which would take minutes over a large trace.
    fn encode_known_words(&self, text: &str) -> Option<Vec<u32>> {
        text.split(' ')
            .enumerate()
            .map(|(index, word)| Some(self.word_tokens.get(word)?[index.min(1)]))
            .collect()
    }

    pub fn append_text(&self, tokens: &mut Vec<u32>, text: &str) -> Result<()> {
        if let Some(known) = self.encode_known_words(text) {
            tokens.extend(known);
            return Ok(());
        }
        let mut encoded = self.encoded.borrow_mut();
        let encode = || self.tokenizer.encode(text).map(Into::into);
        tokens.extend_from_slice(encoded.try_get_or_insert(xxh3_128(text.as_bytes()), encode)?);
        Ok(())
    }

    /// ChatML, up to where the assistant is to speak.
    pub fn render(&self, messages: &[(String, String)]) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        let open = |tokens: &mut Vec<u32>, role: &str| {
            tokens.push(START);
            self.append_text(tokens, &format!("{role}\n"))
        };
        for (role, content) in messages {
            open(&mut tokens, role)?;
            self.append_text(&mut tokens, content)?;
            tokens.push(END);
            self.append_text(&mut tokens, "\n")?;
        }
        open(&mut tokens, "assistant")?;
        Ok(tokens)
    }

    /// A piece for each token. A longer answer to the same prompt starts with the shorter one.
    pub fn answer(&self, prompt: &[u32], length: impl FnOnce(u32) -> u32) -> Vec<String> {
        let mut hash = Xxh3::new();
        prompt.iter().for_each(|token| hash.update(&token.to_le_bytes()));
        let mut rng = seed::rng(hash.digest(), "answer", &[]);
        let length = length(rng.random_range(NATURAL_LENGTH));
        let separator = |position| if position == 0 { "" } else { self.words.separator() };
        (0..length)
            .map(|position| format!("{}{}", separator(position), self.words.random(&mut rng)))
            .collect()
    }
}
