//! Where the tokens of a prefix lay in the pool, and the same for all of a run's requests.

use crate::base::packed::{Packed, PackedCounts};

/// Tokens of a prefix that were last used together. The n-th is at a reuse distance of `before` + n.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    pub tokens: u32,
    pub before: u64,
    /// How long they had gone unused.
    pub idle_ms: f32,
    /// Whether the pool has been emptied since.
    pub is_flushed: bool,
}

/// A list of stretches for each request. It is empty until it is set.
#[derive(Default)]
pub struct StretchLists {
    /// Each request has the place of its first stretch, and their number.
    first: Packed,
    lengths: Packed,
    tokens: PackedCounts,
    before: Packed,
    idle_bits: PackedCounts,
    is_flushed: Packed,
    num_stretches: usize,
}

/// The stretches of one prefix, from its start.
#[derive(Clone, Copy)]
pub struct Stretches<'a> {
    lists: &'a StretchLists,
    request: usize,
}

impl Stretch {
    /// How many of its tokens a pool of this size would hold.
    pub fn held_within(&self, capacity: u64) -> u32 {
        capacity.saturating_sub(self.before).min(self.tokens.into()) as u32
    }
}

impl StretchLists {
    pub fn get(&self, request: usize) -> Stretches<'_> {
        Stretches { lists: self, request }
    }

    /// A list that this replaces keeps its room. That happens at most twice, once for each narrower
    /// replay.
    pub fn set(&mut self, request: usize, stretches: &[Stretch]) {
        self.first.set(request, self.num_stretches as u64);
        self.lengths.set(request, stretches.len() as u64);
        for &Stretch { tokens, before, idle_ms, is_flushed } in stretches {
            let place = self.num_stretches;
            self.before.set(place, before);
            self.tokens.set(place, tokens);
            self.idle_bits.set(place, idle_ms.to_bits());
            self.is_flushed.set(place, is_flushed.into());
            self.num_stretches += 1;
        }
    }

    #[inline]
    fn stretch(&self, place: usize) -> Stretch {
        Stretch {
            tokens: self.tokens.get(place),
            before: self.before.get(place),
            idle_ms: f32::from_bits(self.idle_bits.get(place)),
            is_flushed: self.is_flushed.get(place) != 0,
        }
    }
}

impl<'a> Stretches<'a> {
    pub fn iter(self) -> impl Iterator<Item = Stretch> + use<'a> {
        let first = self.lists.first.get(self.request) as usize;
        let length = self.lists.lengths.get(self.request) as usize;
        (first..first + length).map(|place| self.lists.stretch(place))
    }

    /// The reuse distance of the prefix's n-th token, and the stretch that it is in.
    pub fn locate(self, token: u32) -> Option<(u64, Stretch)> {
        let mut tokens_before = 0;
        for stretch in self.iter() {
            if token > tokens_before && token - tokens_before <= stretch.tokens {
                return Some((stretch.before + u64::from(token - tokens_before), stretch));
            }
            tokens_before += stretch.tokens;
        }
        None
    }
}
