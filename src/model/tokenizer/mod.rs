//! Using a model's Hugging Face tokenizer.

mod builtin;
mod counts;
mod pieces;
mod words;

use std::path::Path;

pub use counts::Counts;
pub use pieces::{Cutter, TokenCache};
pub use words::Vocabulary;

use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;

pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    pub fn from_file(path: &Path) -> Result<Self> {
        let json = std::fs::read(path).map_err(|error| cannot_read(path, &error))?;
        Self::from_json(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json)).map_err(
            |error| {
                Error::model(format!("{} is not a usable tokenizer: {error}", path.display()))
                    .hint("name the model's folder, its tokenizer.json or its Hugging Face id")
            },
        )
    }

    /// A small tokenizer for the simulator, which needs no file.
    pub fn builtin() -> Self {
        Self::from_json(builtin::json().as_bytes()).expect("the built-in tokenizer is valid")
    }

    fn from_json(json: &[u8]) -> tokenizers::Result<Self> {
        let mut inner = tokenizers::Tokenizer::from_bytes(json)?;
        // A file may ask for either, and both would falsify every count.
        inner.with_padding(None).with_truncation(None)?;
        Ok(Self(inner))
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let encoding = self.0.encode_fast(text, false).map_err(|error| {
            Error::model(format!("the tokenizer cannot encode the text: {error}"))
                .hint("use the tokenizer of the model that the server runs")
        })?;
        Ok(encoding.get_ids().to_vec())
    }

    /// Whether a server that adds special tokens would put this one before a prompt.
    pub fn opens_with(&self, token: &str) -> bool {
        let first = self
            .0
            .encode_fast("a", true)
            .ok()
            .and_then(|encoding| encoding.get_ids().first().copied());
        first.is_some() && first == self.0.token_to_id(token)
    }

    pub fn count(&self, text: &str) -> Result<u32> {
        Ok(self.encode(text)?.len() as u32)
    }
}
