//! A model's own files: its tokenizer, its chat template and its config.

mod hub;
mod kv_size;
mod loaded;
mod locate;
mod python;
mod template;
mod template_files;
mod template_message;
mod tokenizer;

pub use loaded::Model;
pub use locate::is_local;
pub use template::{ChatTemplate, Renderer};
pub use template_message::TemplateMessage;
pub use tokenizer::{
    CodeWriter, Cutter, TokenCache, TokenCounts, Tokenizer, Vocabulary, WordCache,
};
