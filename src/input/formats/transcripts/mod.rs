//! What coding agents keep of their sessions. A transcript has each message once, and lacks some of
//! what was sent, such as the tools.

mod atif;
mod claude_code;
mod codex;
mod filler;
mod transcript;

pub use atif::{Atif, is_atif};
pub use claude_code::{ClaudeCode, is_claude_code};
pub use codex::{Codex, is_codex};
pub use filler::Filler;
