//! A model's own files: its tokenizer, its chat template and its config.

mod hub;
mod kv_size;
mod loaded;
mod locate;
mod python;
mod template;
mod tokenizer;

pub use loaded::Model;
pub use template::{ChatTemplate, Renderer, TemplateMessage};
pub use tokenizer::{Cutter, TokenCache, TokenCounts, Tokenizer, Vocabulary};
