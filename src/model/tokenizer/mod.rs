//! Counting tokens with a model's Hugging Face tokenizer, and making text of an exact length.

mod builtin;
mod code;
mod counts;
mod cutter;
mod hugging_face;
mod tiktoken;
mod token_cache;
mod vocabulary;
mod word_cache;

pub use code::CodeWriter;
pub use counts::TokenCounts;
pub use cutter::Cutter;
pub use hugging_face::{TIKTOKEN_FILE, TOKENIZER_CONFIG_FILE, Tokenizer};
pub use token_cache::TokenCache;
pub use vocabulary::Vocabulary;
pub use word_cache::WordCache;
