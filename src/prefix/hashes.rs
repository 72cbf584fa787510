//! The hashes by which a shard's prefixes are matched with those of other shards.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

const BLOCK_TOKENS: u32 = 16;

/// The hashes of the prefixes that end within one node, from the shortest to the longest. A file
/// holds them as the base64 of their little-endian bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hashes(pub(super) Vec<u64>);

impl From<Hashes> for String {
    fn from(hashes: Hashes) -> Self {
        let bytes: Vec<u8> = hashes.0.into_iter().flat_map(u64::to_le_bytes).collect();
        STANDARD.encode(bytes)
    }
}

impl TryFrom<String> for Hashes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = STANDARD.decode(text)?;
        let (words, _remainder) = bytes.as_chunks();
        Ok(Self(words.iter().copied().map(u64::from_le_bytes).collect()))
    }
}

/// The lengths of the prefixes that get a hash, in a node that runs from length `start` to length
/// `end`. They are the ends of the blocks within the node, and the node's own end.
pub(super) fn hashed_lengths(start: u32, end: u32) -> impl Iterator<Item = u32> {
    let blocks = start / BLOCK_TOKENS..end.div_ceil(BLOCK_TOKENS);
    blocks.map(move |block| (block + 1).saturating_mul(BLOCK_TOKENS).min(end))
}
