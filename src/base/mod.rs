//! The vocabulary that every stage shares.

pub mod clock;
pub mod conversation;
pub mod crypto;
pub mod error;
pub mod failure;
pub mod files;
pub mod seed;
pub mod text;
