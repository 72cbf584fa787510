//! The vocabulary that every stage shares.

pub mod clock;
pub mod conversation;
pub mod error;
pub mod failure;
pub mod files;
pub mod net;
pub mod process;
pub mod recipe;
pub mod seed;
pub mod shard;
pub mod text;
