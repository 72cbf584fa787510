//! Why each request hit what it did.

use serde::Serialize;

use super::capacity::{Capacity, Exemptions};
use super::request::{AuditedRequest, IdealHit};
use crate::records::Verdict;

/// A server can beat the ideal by a few tokens that the audit cannot see, such as an end marker.
const FEWEST_EXTRA_TOKENS: u32 = 16;

/// Tokens that could have hit and did not, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Missed {
    pub evicted: u64,
    pub other_replica: u64,
    /// The earlier prompts hit, and the answer after them did not.
    pub answer_recomputed: u64,
    /// Hits came in coarser steps than the block size.
    pub rounding: u64,
    pub unknown: u64,
}

impl Missed {
    pub fn plus(self, other: Self) -> Self {
        Self {
            evicted: self.evicted + other.evicted,
            other_replica: self.other_replica + other.other_replica,
            answer_recomputed: self.answer_recomputed + other.answer_recomputed,
            rounding: self.rounding + other.rounding,
            unknown: self.unknown + other.unknown,
        }
    }
}

pub struct Judge {
    pub capacity: Capacity,
    pub exemptions: Exemptions,
}

impl Judge {
    /// None for a request that was not audited.
    pub fn judge(&self, request: &AuditedRequest) -> Option<(Verdict, Missed)> {
        let ideal_hit = request.ideal_hit.as_ref()?;
        let or_nothing =
            |verdict| if ideal_hit.tokens == 0 { Verdict::NothingToReuse } else { verdict };
        let Some(cached) = request.cached else {
            return Some((or_nothing(Verdict::Unknown), Missed::default()));
        };
        let exceeds = |tokens: u32, bound: u32| {
            tokens.saturating_sub(bound.max(self.exemptions.opening_tokens))
                >= ideal_hit.tolerance.saturating_add(FEWEST_EXTRA_TOKENS)
        };
        let missed = self.missed(request, cached, ideal_hit);
        let causes = [
            (missed.unknown, Verdict::Unknown),
            (missed.evicted, Verdict::Evicted),
            (missed.other_replica, Verdict::OtherReplica),
        ];
        let verdict = match causes
            .into_iter()
            .filter(|(tokens, _)| *tokens > 0)
            .max_by_key(|(tokens, _)| *tokens)
        {
            Some((_, cause)) => cause,
            None if exceeds(cached, ideal_hit.with_any) => Verdict::Prewarmed,
            None if exceeds(cached.max(ideal_hit.with_earlier), ideal_hit.computed) => {
                Verdict::InFlight
            }
            None => or_nothing(Verdict::Hit),
        };
        Some((verdict, missed))
    }

    fn missed(&self, request: &AuditedRequest, cached: u32, ideal_hit: &IdealHit) -> Missed {
        let short_of = |target: u32, hit: u32| {
            Some(target.saturating_sub(hit)).filter(|&lost| lost > ideal_hit.tolerance)
        };
        let other_replica =
            short_of(ideal_hit.attainable, ideal_hit.on_replica.max(cached)).unwrap_or(0).into();
        let rounding = ideal_hit.tokens.saturating_sub(ideal_hit.attainable.max(cached)).into();
        let mut missed = Missed { other_replica, rounding, ..Missed::default() };
        let Some(lost) = short_of(ideal_hit.on_replica, cached) else { return missed };

        let is_flushed =
            ideal_hit.locate(ideal_hit.on_replica).is_some_and(|(_, stretch)| stretch.is_flushed);
        let distance = self.exemptions.first_miss(cached, ideal_hit);
        let Capacity { capacity_min_tokens: min, capacity_max_tokens: max, .. } = self.capacity;
        let cause = match distance {
            _ if short_of(ideal_hit.prompted, cached).is_none() => {
                match max.is_some() && distance > min {
                    true => &mut missed.evicted,
                    false => &mut missed.answer_recomputed,
                }
            }
            // Another conversation's prefix that is far too recent to be gone was never shared.
            Some(distance) if request.record.turn == 1 && Some(2 * distance) < min => {
                &mut missed.unknown
            }
            None if !is_flushed => &mut missed.unknown,
            _ => &mut missed.evicted,
        };
        *cause = lost.into();
        missed
    }
}
