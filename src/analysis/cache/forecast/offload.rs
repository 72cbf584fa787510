//! How a second tier keeps and evicts.

use serde::Serialize;

use crate::analysis::cache::models::UNLIMITED;

/// These are LMCache's defaults. It looks once a second, and if it is this full it evicts this share
/// of its content.
const LMCACHE_CHUNK_TOKENS: u32 = 256;
const LMCACHE_WATERMARK: f64 = 0.8;
const LMCACHE_EVICTED_SHARE: f64 = 0.2;
/// On average it is full for this long before it looks.
const LMCACHE_DELAY_SEC: f64 = 0.5;
/// Its content rises and falls like a saw, which is sampled at this many levels.
const NUM_LEVELS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
pub enum OffloadKind {
    /// It keeps prompts in chunks, and is never full.
    Lmcache,
    /// It uses all of its room, and evicts what was used longest ago.
    Lru,
}

#[derive(Clone, Copy)]
pub struct Offload {
    pub kind: OffloadKind,
    /// Without chunks, it keeps the blocks that the GPU does.
    pub chunk_tokens: Option<u32>,
    /// The tokens a second that the server computes, and so writes to the tier.
    write_rate: f64,
}

impl Offload {
    /// `seen_chunks` is the size of the chunks that the run's own second tier had.
    pub fn new(kind: OffloadKind, seen_chunks: Option<u32>, write_rate: f64) -> Self {
        let chunk_tokens = match kind {
            OffloadKind::Lmcache => seen_chunks.or(Some(LMCACHE_CHUNK_TOKENS)),
            OffloadKind::Lru => seen_chunks,
        };
        Self { kind, chunk_tokens, write_rate }
    }

    /// The amounts that a tier of this size holds, each for an equal share of the time.
    pub fn contents(&self, size: u64) -> Vec<u64> {
        if self.kind == OffloadKind::Lru || size == 0 || size == UNLIMITED {
            return vec![size];
        }
        let overshoot = LMCACHE_DELAY_SEC * self.write_rate;
        let peak = (LMCACHE_WATERMARK * size as f64 + overshoot).min(size as f64);
        let evicted = |level| LMCACHE_EVICTED_SHARE * (level as f64 + 0.5) / NUM_LEVELS as f64;
        (0..NUM_LEVELS).map(|level| (peak * (1.0 - evicted(level))) as u64).collect()
    }

    /// The size of a tier that holds this much on average.
    pub fn size_holding(&self, content: u64) -> u64 {
        if self.kind == OffloadKind::Lru || content == UNLIMITED {
            return content;
        }
        let peak = content as f64 / (1.0 - LMCACHE_EVICTED_SHARE / 2.0);
        ((peak - LMCACHE_DELAY_SEC * self.write_rate) / LMCACHE_WATERMARK).max(peak) as u64
    }
}
