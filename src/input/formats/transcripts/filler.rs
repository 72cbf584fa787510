//! Words that stand for what a transcript lacks of a prompt.

use std::sync::OnceLock;

use crate::base::error::Result;
use crate::base::seed;
use crate::model::{Tokenizer, Vocabulary};

/// Code and English have about this many bytes in a token.
const BYTES_PER_TOKEN: usize = 4;

pub struct Filler<'a> {
    tokenizer: Option<&'a Tokenizer>,
    /// Finding a tokenizer's words takes a moment, and most inputs need none.
    vocabulary: OnceLock<Result<Vocabulary>>,
}

impl<'a> Filler<'a> {
    pub fn new(tokenizer: Option<&'a Tokenizer>) -> Self {
        Self { tokenizer, vocabulary: OnceLock::new() }
    }

    /// Without a tokenizer, sizes are estimates.
    pub(super) fn is_exact(&self) -> bool {
        self.tokenizer.is_some()
    }

    pub(super) fn count(&self, text: &str) -> Result<u32> {
        match self.tokenizer {
            Some(tokenizer) => tokenizer.count(text),
            None => Ok(text.len().div_ceil(BYTES_PER_TOKEN) as u32),
        }
    }

    /// Adds this many tokens to a text. Of two fillings with one `source`, the longer starts with
    /// the shorter.
    pub(super) fn append(&self, text: &mut String, tokens: u32, source: &str) -> Result<()> {
        let vocabulary = self.vocabulary.get_or_init(|| Vocabulary::new_or_builtin(self.tokenizer));
        let vocabulary = vocabulary.as_ref().map_err(Clone::clone)?;
        let mut rng = seed::rng(0, source, &[]);
        for _ in 0..tokens {
            vocabulary.append(text, vocabulary.random(&mut rng));
        }
        Ok(())
    }
}
