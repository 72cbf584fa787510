//! What one request could have hit, in the server's own count of tokens.

use super::granularity::Granularity;
use super::in_flight::SharedPrefix;
use super::replay::Reach;
use super::stretch::{Stretch, StretchLists, Stretches};
use crate::analysis::totals::share_of_sums;
use crate::base::packed::{Packed, PackedCounts};

/// A server can beat the ideal by a few tokens that the audit cannot see, such as an end marker.
pub const FEWEST_EXTRA_TOKENS: u32 = 16;

#[derive(Clone, Copy)]
pub struct IdealHit<'a> {
    /// The length of the prompt by the audit's own tokens.
    pub local_input: u32,
    /// The ideal: the tokens that a cache which forgets nothing would hit, in whole blocks.
    pub tokens: u32,
    /// The ideal before it is rounded to a block.
    pub computed: u32,
    /// The ideal in the steps that hits really come in. `without_restarts`, `on_replica`, `prompted`
    /// and `shared.with_earlier` are in those steps too.
    pub attainable: u32,
    /// The ideal on the replica that answered, if that had never been restarted.
    pub without_restarts: u32,
    /// The ideal on the replica that answered.
    pub on_replica: u32,
    /// The part of `on_replica` that was in earlier prompts, and not only in an answer.
    pub prompted: u32,
    /// The ideal if requests in flight count.
    pub shared: SharedPrefix,
    /// They add up to `on_replica`.
    pub stretches: Stretches<'a>,
    /// The room that the prompts of all decoding requests took at this one's first token.
    pub decoding_room: u64,
    /// By how much the ideal may be off.
    pub tolerance: u32,
}

/// An `IdealHit` for each request, by its record's index.
#[derive(Default)]
pub struct IdealHits {
    local_input: PackedCounts,
    tokens: PackedCounts,
    computed: PackedCounts,
    attainable: PackedCounts,
    without_restarts: PackedCounts,
    on_replica: PackedCounts,
    prompted: PackedCounts,
    with_earlier: PackedCounts,
    with_any: PackedCounts,
    tolerance: PackedCounts,
    decoding_room: Packed,
    stretches: StretchLists,
}

/// What the replay found for one request, in the audit's own tokens.
pub struct LocalHit {
    pub input: u32,
    /// The prefix that had been computed on any replica.
    pub anywhere: u32,
    /// The prefix that had been computed on the replica that answered, also before a restart.
    pub without_restarts: u32,
    pub shared: SharedPrefix,
    /// The prefix that had been computed on the replica that answered.
    pub reach: Reach,
}

/// How the audit's tokens turn into the server's, where the two counts differ.
#[derive(Clone, Copy)]
pub enum Scale {
    /// Every prompt is longer by the same, as with an opening that the server adds. Being shared,
    /// it takes its room once.
    Offset(i32),
    /// The server's tokens for each of the audit's, over the whole run.
    Ratio(f64),
}

impl IdealHits {
    /// `input` is the length of the prompt by the server's count.
    pub fn set(
        &mut self,
        index: usize,
        local: LocalHit,
        input: u32,
        scale: Scale,
        granularity: Granularity,
    ) {
        let scaled = |tokens: u32| scale.of_prefix(tokens, local.input, input);
        // The last token of a prompt is always computed.
        let usable = |tokens: u32| scaled(tokens).min(input.saturating_sub(1));
        let attainable = |tokens: u32| granularity.attainable(usable(tokens));

        let on_replica = attainable(local.reach.tokens);
        let mut stretches = local.reach.stretches;
        let num_stretches = stretches.len();
        let mut local_end = 0;
        let mut start = 0;
        for (index, stretch) in stretches.iter_mut().enumerate() {
            local_end += stretch.tokens;
            let is_last = index + 1 == num_stretches;
            let end = if is_last { on_replica } else { scaled(local_end).min(on_replica) };
            stretch.tokens = end - start;
            start = end;
            // The first stretch has any added opening among its own tokens.
            if index > 0 || matches!(scale, Scale::Ratio(_)) {
                stretch.before = scale.of_room(stretch.before);
            }
        }

        let difference = input.abs_diff(local.input);
        let tolerance =
            if difference > 0 { difference.saturating_add(granularity.step) } else { 0 };
        let in_blocks = usable(local.anywhere) / granularity.block_size * granularity.block_size;
        self.local_input.set(index, local.input);
        self.tokens.set(index, in_blocks);
        self.computed.set(index, scaled(local.anywhere));
        self.attainable.set(index, attainable(local.anywhere));
        self.without_restarts.set(index, attainable(local.without_restarts));
        self.on_replica.set(index, on_replica);
        self.prompted.set(index, attainable(local.reach.prompted));
        self.with_earlier.set(index, attainable(local.shared.with_earlier));
        self.with_any.set(index, scaled(local.shared.with_any));
        self.tolerance.set(index, tolerance);
        self.decoding_room.set(index, scale.of_room(local.reach.decoding_room));
        self.stretches.set(index, &stretches);
    }

    /// Most callers use a field or two, and once this is inlined the others are not read.
    #[inline(always)]
    pub fn get(&self, index: usize) -> IdealHit<'_> {
        IdealHit {
            local_input: self.local_input.get(index),
            tokens: self.tokens.get(index),
            computed: self.computed.get(index),
            attainable: self.attainable.get(index),
            without_restarts: self.without_restarts.get(index),
            on_replica: self.on_replica.get(index),
            prompted: self.prompted.get(index),
            shared: SharedPrefix {
                with_earlier: self.with_earlier.get(index),
                with_any: self.with_any.get(index),
            },
            stretches: self.stretches.get(index),
            decoding_room: self.decoding_room.get(index),
            tolerance: self.tolerance.get(index),
        }
    }
}

impl IdealHit<'_> {
    /// The reuse distance of the prompt's n-th token, and the stretch that it is in.
    pub fn locate(&self, token: u32) -> Option<(u64, Stretch)> {
        self.stretches.locate(token)
    }

    /// The reuse distance of the deepest token, or None if that was computed on another replica.
    pub fn distance(&self) -> Option<u64> {
        if self.on_replica != self.attainable {
            return None;
        }
        self.locate(self.on_replica).map(|(distance, _)| distance)
    }

    /// How much of the prefix a GPU tier of this size would hold.
    pub fn held_within(&self, capacity: u64) -> u32 {
        let unflushed = self.stretches.iter().take_while(|stretch| !stretch.is_flushed);
        unflushed.map(|stretch| stretch.held_within(capacity)).sum()
    }
}

impl Scale {
    /// Takes each request's count by the server, and its count by the audit.
    pub fn between(counts: impl Iterator<Item = (u32, u32)> + Clone) -> Self {
        let mut differences =
            counts.clone().map(|(server, local)| server.checked_signed_diff(local));
        let first = differences.next().unwrap_or(Some(0));
        match first {
            Some(offset) if differences.all(|other| other == first) => Self::Offset(offset),
            _ => Self::Ratio(share_of_sums(counts).unwrap_or(1.0)),
        }
    }

    /// Scales the length of a prefix of a prompt that has these two counts.
    fn of_prefix(self, tokens: u32, local_input: u32, input: u32) -> u32 {
        if tokens == 0 || input == local_input {
            return tokens;
        }
        match self {
            Self::Offset(offset) => tokens.saturating_add_signed(offset),
            Self::Ratio(_) => {
                let ratio = f64::from(input) / f64::from(local_input.max(1));
                (f64::from(tokens) * ratio).round() as u32
            }
        }
    }

    /// Scales the room that several prompts take together.
    fn of_room(self, tokens: u64) -> u64 {
        match self {
            Self::Offset(offset) => tokens.saturating_add_signed(offset.into()),
            Self::Ratio(ratio) => (tokens as f64 * ratio) as u64,
        }
    }
}
