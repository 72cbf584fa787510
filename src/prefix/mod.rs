//! Which tokens the requests have in common, once the chat template has been applied.
//!
//! The result is a tree of lengths with no text in it, which is all that the cache audit needs.

mod builder;
mod hashes;
mod layout;
mod merge;
mod prefixes;
mod render;
mod span;
mod tree;

pub use builder::{BATCH_SIZE, PrefixBuilder};
pub use layout::LayoutChoice;
pub use prefixes::{Path, Prefixes, ROOT, Rewrite, TemplateSource};
pub use render::{Dialogue, Generated, PromptRenderer, TurnTokens};

#[cfg(test)]
pub use {layout::Layout, prefixes::Node};

#[cfg(test)]
mod tests;
