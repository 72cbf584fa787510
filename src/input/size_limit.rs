//! How much a file may hold, or unpack to.

use crate::base::error::{Error, Result};
use crate::base::memory::{BYTES_PER_CONVERSATION, check_room};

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

/// Fails if a file's records could not even be listed. Each takes far more than a short line does.
pub fn check_records(count: usize) -> Result<()> {
    const BYTES_PER_RECORD: u64 = 160;
    check_room(count, "record", BYTES_PER_RECORD)
        .map_err(|error| error.hint("use a part of the file"))
}

/// Fails if the conversations that are to be used could not be held.
pub fn check_conversations(count: usize) -> Result<()> {
    check_room(count, "conversation", BYTES_PER_CONVERSATION)
        .map_err(|error| error.hint("use fewer of them with -n, or a small input with --repeat"))
}
