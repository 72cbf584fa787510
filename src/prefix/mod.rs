//! Which tokens the requests have in common, once the chat template has been applied.
//!
//! The result is a tree of lengths with no text in it, which is all that the cache audit needs.

mod builder;
mod dialogue;
mod hashes;
mod layout;
mod merge;
mod prefixes;
mod prompt_size;
mod render;
mod resent;
mod served;
mod span;
mod splice;
mod tree;

pub use builder::{BATCH_SIZE, PrefixBuilder};
pub use dialogue::{Dialogue, Generated};
pub use layout::LayoutChoice;
pub use prefixes::{Node, Path, Prefixes, ROOT, Rewrite, TemplateSource};
pub use prompt_size::PromptSizer;
pub use render::{PromptRenderer, TurnTokens, traced_text};
pub use served::{ServedTurn, served_turns};

#[cfg(test)]
pub use layout::Layout;

#[cfg(test)]
mod tests;
