//! Why each request hit what it did.

use serde::Serialize;

use super::granularity::Granularity;
use super::ideal::{FEWEST_EXTRA_TOKENS, IdealHit};
use super::models::{FittedModel, ModelKind, Prediction};
use super::request::AuditedRequest;
use crate::records::Verdict;

/// Tokens that could have hit and did not, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Missed {
    pub evicted: u64,
    pub no_checkpoint: u64,
    pub expired: u64,
    pub other_replica: u64,
    pub restarted: u64,
    /// The earlier prompts hit, and the answer after them did not.
    pub answer_recomputed: u64,
    /// Hits came in coarser steps than the block size, or fell one block short.
    pub rounding: u64,
    pub unknown: u64,
}

impl Missed {
    pub fn plus(self, other: Self) -> Self {
        Self {
            evicted: self.evicted + other.evicted,
            no_checkpoint: self.no_checkpoint + other.no_checkpoint,
            expired: self.expired + other.expired,
            other_replica: self.other_replica + other.other_replica,
            restarted: self.restarted + other.restarted,
            answer_recomputed: self.answer_recomputed + other.answer_recomputed,
            rounding: self.rounding + other.rounding,
            unknown: self.unknown + other.unknown,
        }
    }

    pub fn total(&self) -> u64 {
        let Self { evicted, no_checkpoint, expired, other_replica, restarted, .. } = self;
        let of_verdicts = evicted + no_checkpoint + expired + other_replica + restarted;
        of_verdicts + self.answer_recomputed + self.rounding + self.unknown
    }

    /// The cause that cost the most tokens, among those that make a request a miss.
    fn main_cause(&self) -> Option<Verdict> {
        let causes = [
            (self.unknown, Verdict::Unknown),
            (self.evicted, Verdict::Evicted),
            (self.no_checkpoint, Verdict::NoCheckpoint),
            (self.expired, Verdict::Expired),
            (self.other_replica, Verdict::OtherReplica),
            (self.restarted, Verdict::Restarted),
        ];
        let (tokens, cause) = causes.into_iter().max_by_key(|(tokens, _)| *tokens)?;
        if tokens > 0 { Some(cause) } else { None }
    }
}

pub struct Judge<'a> {
    /// The model of the whole run comes before those of single replicas.
    pub models: Vec<&'a FittedModel>,
    pub granularity: Granularity,
    /// The length of the template's own start, which even the probe leaves in the cache.
    pub opening_tokens: u32,
}

impl Judge<'_> {
    /// Returns None if the request's prompt is unknown.
    pub fn judge(&self, request: AuditedRequest) -> Option<(Verdict, Missed)> {
        let ideal = request.ideal_hit()?;
        let or_nothing =
            |verdict| if ideal.attainable == 0 { Verdict::NothingToReuse } else { verdict };
        let Some(cached) = request.cached() else {
            return Some((or_nothing(Verdict::Unknown), Missed::default()));
        };
        let exceeds = |tokens: u32, bound: u32| {
            tokens.saturating_sub(bound.max(self.opening_tokens))
                >= ideal.tolerance.saturating_add(FEWEST_EXTRA_TOKENS)
        };
        let missed = self.missed(request.index(), cached, &ideal);
        let verdict = if let Some(cause) = missed.main_cause() {
            cause
        } else if exceeds(cached, ideal.shared.with_any) {
            Verdict::Prewarmed
        } else if exceeds(cached.max(ideal.shared.with_earlier), ideal.computed) {
            Verdict::InFlight
        } else {
            or_nothing(Verdict::Hit)
        };
        Some((verdict, missed))
    }

    fn missed(&self, index: usize, cached: u32, ideal: &IdealHit) -> Missed {
        let mut missed = Missed {
            rounding: ideal.tokens.saturating_sub(ideal.attainable.max(cached)).into(),
            other_replica: shortfall(ideal, ideal.attainable, ideal.without_restarts.max(cached)),
            restarted: shortfall(ideal, ideal.without_restarts, ideal.on_replica.max(cached)),
            ..Missed::default()
        };
        let mut lost = shortfall(ideal, ideal.on_replica, cached);
        if lost == 0 {
            return missed;
        }
        let explanation = self.explanation(index);
        let has_missed_prompt = shortfall(ideal, ideal.prompted, cached) > 0;

        // Some of the prefix may be lost to this kind of cache at any size.
        if let Some((model, prediction)) = &explanation
            && has_missed_prompt
            && prediction.sizes.is_some()
        {
            let out_of_reach =
                shortfall(ideal, ideal.on_replica, prediction.without_limit.max(cached));
            match model.kind {
                ModelKind::Checkpoints if prediction.without_limit < ideal.prompted => {
                    missed.no_checkpoint = out_of_reach;
                }
                ModelKind::Checkpoints => missed.answer_recomputed = out_of_reach,
                ModelKind::ChunkedTier => missed.rounding += out_of_reach,
                _ => missed.unknown = out_of_reach,
            }
            lost -= out_of_reach;
        }

        let is_flushed =
            ideal.locate(ideal.on_replica).is_some_and(|(_, stretch)| stretch.is_flushed);
        let cause = match &explanation {
            Some((model, prediction)) if model.shows_loss(prediction) => match model.kind {
                ModelKind::Expiry => &mut missed.expired,
                _ => &mut missed.evicted,
            },
            _ if !has_missed_prompt => &mut missed.answer_recomputed,
            _ if is_flushed => &mut missed.evicted,
            // With speculative decoding, vLLM computes the last block of every hit again.
            _ if lost <= self.granularity.step.into() => &mut missed.rounding,
            _ => &mut missed.unknown,
        };
        *cause += lost;
        missed
    }

    /// The first model that is to be believed on this request, and what it makes of it.
    fn explanation(&self, index: usize) -> Option<(&FittedModel, Prediction)> {
        let mut trusted = self.models.iter().filter(|model| model.fit.is_trusted);
        trusted.find_map(|&model| Some((model, model.predictions.get(index)?)))
    }
}

/// By how much the hit is short of the target, unless that is within the doubt about the tokens.
fn shortfall(ideal: &IdealHit, target: u32, hit: u32) -> u64 {
    let tokens = target.saturating_sub(hit);
    if tokens > ideal.tolerance { tokens.into() } else { 0 }
}
