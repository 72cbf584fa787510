//! A model's own files: its tokenizer, its chat template and its config.

mod hub;
mod kv_size;
mod locate;
mod python;
mod template;
mod tokenizer;

pub use kv_size::bytes_per_token;
pub use locate::ModelFiles;
pub use template::{ChatTemplate, Renderer, TemplateMessage};
pub use tokenizer::{Counts, Cutter, TokenCache, Tokenizer, Vocabulary};
