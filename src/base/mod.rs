//! The vocabulary that every stage shares.

pub mod blocks;
pub mod cancel;
pub mod clock;
pub mod conversation;
pub mod error;
pub mod failure;
pub mod files;
pub mod logged_prompt;
pub mod memory;
pub mod net;
pub mod packed;
pub mod process;
pub mod seed;
pub mod shard;
pub mod sse;
pub mod text;
pub mod traced_prompt;
pub mod tree;
pub mod warning;
