//! Limits that turn a slip of the finger in a config into an error, and not into an exhausted
//! machine. Each applies to all of the generated conversations together.

pub const MAX_TOKENS: u64 = 1_000_000_000;
pub const MAX_MESSAGES: u64 = 50_000_000;
pub const MAX_IMAGE_BYTES: u64 = 4_000_000_000;
