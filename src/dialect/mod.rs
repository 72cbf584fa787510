//! What goes on the wire: request bodies out, replies in. No I/O happens here.
//!
//! To add an API, write a file like `dashscope.rs` that has an `ApiDefinition` and a `WireFormat`.
//! Then give it a variant of `Api`, and a line in `Api::definition`.

mod adaptation;
mod anthropic;
mod api;
mod body;
mod cache_marks;
mod chat;
mod codec;
mod completions;
mod dashscope;
mod decoder;
mod envelope;
mod json;
mod openai_reply;
mod options;
mod overflow;
pub mod own;
mod pattern;
mod placeholders;
mod reply;
mod responses;
mod turn_request;
mod usage;
mod wire_format;

pub use adaptation::Adaptation;
pub use api::Api;
pub use body::Body;
pub use codec::Codec;
pub use completions::bare_text;
pub use decoder::Decoder;
pub use json::error_message;
pub use options::{RequestOptions, conversation_variables, template_variables};
pub use overflow::{is_context_overflow, room_for_answer};
pub use own::OwnDialect;
pub use reply::{Answer, Reply};
pub use turn_request::{Lengths, TurnRequest};
pub use usage::Usage;

#[cfg(test)]
mod tests;
