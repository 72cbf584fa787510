//! The steps in which a server's hits come: as it states them, and as its hits show them.

use std::collections::BTreeSet;

use crate::base::shard::gcd;
use crate::records::{Fields, Run};

/// A larger common factor of the hits is more likely the workload's than the server's.
const LARGEST_STEP: u32 = 1024;
/// Fewer different hits than this have a common factor by chance.
const FEWEST_SIZES: usize = 4;
/// Hosted APIs cache no prefix below a minimum, which is one of these.
const HOSTED_MINIMUMS: [u32; 3] = [4096, 2048, 1024];

#[derive(Clone, Copy)]
pub struct Granularity {
    /// The stated size of a block, or else 1.
    pub block_size: u32,
    /// The block size, or the coarser step that hits were seen to come in.
    pub step: u32,
    /// The largest that the step can be. It is None if nothing is stated and nothing hit.
    pub coarsest_step: Option<u32>,
    /// The shortest prefix that the server caches, or 0 if it shows no such minimum.
    pub shortest_hit: u32,
}

impl Granularity {
    pub fn of(run: &Run) -> Self {
        let stated = run.info.settings.cache_block_size.or(run.info.server.cache.block_size);
        let block_size = stated.unwrap_or(1).max(1);
        let mut hits: BTreeSet<u32> =
            run.records.iter().filter_map(|record| record.cached_tokens()).collect();
        hits.remove(&0);
        let factor = hits.iter().fold(0, |factor, &hit| gcd(factor, hit as usize)) as u32;
        let shows_step = hits.len() >= FEWEST_SIZES && factor <= LARGEST_STEP;
        let step = if shows_step { factor.max(block_size) } else { block_size };

        let coarsest_step = if stated.is_some() {
            Some(step)
        } else if hits.is_empty() {
            None
        } else {
            Some(factor)
        };
        let shortest_hit = match (&run.info.server.engine, hits.first()) {
            (None, Some(&shortest)) => HOSTED_MINIMUMS.into_iter().find(|&least| least <= shortest),
            _ => None,
        };
        Self { block_size, step, coarsest_step, shortest_hit: shortest_hit.unwrap_or(0) }
    }

    /// The part of a cached prefix that can hit.
    pub fn attainable(&self, tokens: u32) -> u32 {
        if tokens < self.shortest_hit { 0 } else { tokens - tokens % self.step }
    }
}
