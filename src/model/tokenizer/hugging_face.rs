//! Loads and runs a tokenizer in Hugging Face's `tokenizer.json` format.

use std::path::Path;

use super::{builtin, tiktoken};
use crate::base::error::{Error, Result};
use crate::base::files::{cannot_read, folder_of};

pub const TIKTOKEN_FILE: &str = "tiktoken.model";
pub const TOKENIZER_CONFIG_FILE: &str = "tokenizer_config.json";
/// A tokenizer takes a word whole and cannot be stopped, which for a longer one can take minutes.
const LONGEST_WORD_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Tokenizer {
    pub(super) inner: tokenizers::Tokenizer,
}

impl Tokenizer {
    pub fn from_file(path: &Path) -> Result<Self> {
        Self::from_json(&Self::json_of(path)?).map_err(|error| unusable(path, error))
    }

    /// The tokenizer in this file, in the format of `tokenizer.json`.
    pub fn json_of(path: &Path) -> Result<Vec<u8>> {
        let bytes = read(path)?;
        if !path.ends_with(TIKTOKEN_FILE) {
            return Ok(bytes);
        }
        let config_path = folder_of(path).join(TOKENIZER_CONFIG_FILE);
        let config = serde_json::from_slice(&read(&config_path)?).map_err(|error| {
            Error::model(format!("{} is not valid JSON: {error}", config_path.display()))
        })?;
        tiktoken::to_json(&String::from_utf8_lossy(&bytes), &config)
            .map_err(|why| unusable(path, why))
    }

    /// A small tokenizer for the simulator, which needs no file.
    pub fn builtin() -> Self {
        Self::from_json(builtin::json().as_bytes()).expect("the built-in tokenizer is valid")
    }

    pub(super) fn from_json(json: &[u8]) -> tokenizers::Result<Self> {
        let mut inner = tokenizers::Tokenizer::from_bytes(json)?;
        // A file may ask for padding or truncation, and either would falsify every count.
        inner.with_padding(None).with_truncation(None)?;
        Ok(Self { inner })
    }

    /// The ids of a text's tokens, with no special tokens added.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        if text.len() > LONGEST_WORD_BYTES
            && text.split_whitespace().any(|word| word.len() > LONGEST_WORD_BYTES)
        {
            return Err(Error::input(
                "a text has over 1 MiB without a space, which is too long to tokenize",
            )
            .hint("remove that conversation, or set --limit-min-tokens and --limit-max-tokens"));
        }
        let encoding = self.inner.encode_fast(text, false).map_err(|error| {
            Error::model(format!("the tokenizer cannot encode the text: {error}"))
                .hint("use the tokenizer of the model that the server runs")
        })?;
        Ok(encoding.get_ids().to_vec())
    }

    /// Whether a server that adds special tokens would put this token before a prompt.
    pub fn opens_with(&self, token: &str) -> bool {
        let Ok(encoding) = self.inner.encode_fast("a", true) else { return false };
        let Some(&first_id) = encoding.get_ids().first() else { return false };
        self.inner.token_to_id(token) == Some(first_id)
    }

    pub fn count(&self, text: &str) -> Result<u32> {
        Ok(self.encode(text)?.len() as u32)
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = std::fs::read(path).map_err(|error| cannot_read(path, &error))?;
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    Ok(bytes)
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::model(format!("{} is not a usable tokenizer: {why}", path.display()))
        .hint("name the model's folder, its tokenizer.json or its Hugging Face id")
}
