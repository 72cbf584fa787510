//! How much text a file may hold, or unpack to.

use crate::base::error::Error;

/// A file's text is held in memory. The largest public chat dumps come in files well below this.
pub const MAX_TEXT_BYTES: u64 = 4 << 30;
/// How many times its own size a packed file may unpack to. Chats pack about threefold.
const MAX_EXPANSION: u64 = 200;
/// The size that a packed file may unpack to, however small it is.
const ALWAYS_ALLOWED_BYTES: u64 = 256 << 20;

pub fn max_unpacked_bytes(packed_bytes: usize) -> u64 {
    (packed_bytes as u64 * MAX_EXPANSION).clamp(ALWAYS_ALLOWED_BYTES, MAX_TEXT_BYTES)
}

pub fn too_large(limit: u64) -> Error {
    Error::input(format!("its text is over the limit of {} MiB", limit >> 20))
        .hint("unpack it if it is packed, and split it into a folder of files of at most 4 GiB")
}
