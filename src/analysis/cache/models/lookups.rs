//! The requests as the models see them.

use crate::analysis::cache::granularity::Granularity;
use crate::analysis::cache::ideal::{FEWEST_EXTRA_TOKENS, IdealHit};
use crate::analysis::cache::request::{AuditedRequest, AuditedRequests};
use crate::analysis::cache::visit::{Visit, computed_ms, group_by_cache};
use crate::analysis::interruptions::restart_times_ms;
use crate::prefix::Prefixes;
use crate::records::Run;

/// Gives the tokens that the tiers in question supplied to a request.
pub type HitOf<'a> = &'a dyn Fn(AuditedRequest) -> Option<u32>;

/// One request's look into the cache.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    pub request: AuditedRequest<'a>,
    pub ideal: IdealHit<'a>,
    /// The tokens that the tiers in question supplied. Without a count, it is the ideal.
    pub hit: u32,
    /// Whether the server gave a count. A request without one still takes its room.
    pub is_counted: bool,
    /// How far a model's hit may be from this one: a block, and any doubt about the tokens.
    pub slack: u32,
    /// The end of the first block that was certainly missed, if the prompt is that long.
    pub first_miss: u32,
    /// The length of the template's own start. Even the probe leaves it in the cache, and a server
    /// with a cache for each slot need not share it.
    pub opening: u32,
}

/// The lookups of the requests whose prompts are known, and were computed. A lookup is known by its
/// record's index.
pub struct Lookups<'a> {
    pub run: &'a Run,
    pub prefixes: &'a Prefixes,
    pub granularity: Granularity,
    coarsest_step: u32,
    requests: &'a AuditedRequests<'a>,
    hit_of: HitOf<'a>,
}

impl<'a> Lookups<'a> {
    /// Returns None if the run shows nothing of its cache: without prefixes, without counts, or
    /// without a hit or a block size.
    pub fn of(
        run: &'a Run,
        requests: &'a AuditedRequests,
        granularity: Granularity,
        hit_of: HitOf<'a>,
    ) -> Option<Self> {
        let prefixes = run.whole_prefixes()?;
        let coarsest_step = granularity.coarsest_step?;
        let lookups = Self { run, prefixes, granularity, coarsest_step, requests, hit_of };
        let has_counts = lookups.counted().next().is_some();
        if has_counts { Some(lookups) } else { None }
    }

    /// A list with an entry for each lookup needs this length.
    pub fn num_indexes(&self) -> usize {
        self.run.records.len()
    }

    /// The record must have a lookup.
    pub fn get(&self, index: usize) -> Lookup<'a> {
        self.lookup_of(self.requests.get(index)).expect("the index is that of a lookup")
    }

    pub fn iter(&self) -> impl Iterator<Item = Lookup<'a>> + Clone {
        self.requests.iter().filter_map(|request| self.lookup_of(request))
    }

    pub fn counted(&self) -> impl Iterator<Item = Lookup<'a>> {
        self.iter().filter(|lookup| lookup.is_counted)
    }

    /// The indexes of each replica's lookups, in the order of their admission. A restarted server
    /// counts as another replica.
    pub fn by_replica(&self) -> Vec<Vec<usize>> {
        let mut admissions: Vec<(f64, usize)> =
            self.iter().map(|lookup| (lookup.visit().admitted, lookup.index())).collect();
        admissions.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        let indexes = admissions.into_iter().map(|(_, index)| index).collect();
        group_by_cache(indexes, &self.run.records, &restart_times_ms(self.run))
    }

    pub fn has_hit(&self) -> bool {
        self.counted().any(|lookup| lookup.hit > 0)
    }

    fn lookup_of(&self, request: AuditedRequest<'a>) -> Option<Lookup<'a>> {
        let ideal = request.ideal_hit()?;
        computed_ms(request.record())?;
        let counted = (self.hit_of)(request);
        let hit = counted.unwrap_or(ideal.on_replica);
        let slack = ideal.tolerance.max(self.granularity.step);
        let opening = self.prefixes.opening_tokens;
        Some(Lookup {
            request,
            ideal,
            hit,
            is_counted: counted.is_some(),
            slack,
            first_miss: hit.max(opening).saturating_add(slack).saturating_add(self.coarsest_step),
            opening,
        })
    }
}

impl Lookup<'_> {
    pub fn index(&self) -> usize {
        self.request.index()
    }

    pub fn visit(&self) -> Visit {
        self.request.visit().expect("a lookup's prompt is known")
    }

    /// Whether the hit is within a block of this position.
    pub fn ends_near(&self, position: u32) -> bool {
        self.hit.abs_diff(position) <= self.slack
    }

    /// Whether it hit no more than the template's own start, to within a block.
    pub fn ends_in_opening(&self) -> bool {
        self.hit <= self.opening.saturating_add(self.slack)
    }

    /// Whether it hit more than the run had sent, which no model of the run can give.
    pub fn is_prewarmed(&self) -> bool {
        let sent = self.ideal.shared.with_any.max(self.opening);
        self.hit > sent.saturating_add(self.slack).saturating_add(FEWEST_EXTRA_TOKENS)
    }

    /// The deepest token that the cache is known to have kept. A hit beyond the ideal shows none,
    /// since a request in flight has just computed it.
    pub fn last_kept(&self) -> u32 {
        if self.hit > self.ideal.on_replica.saturating_add(self.slack) {
            return 0;
        }
        self.hit.min(self.ideal.on_replica).saturating_sub(self.slack)
    }

    /// The reuse distance of the prompt's n-th token, or 0 if it has none.
    pub fn distance_of(&self, token: u32) -> u64 {
        self.ideal.locate(token).map_or(0, |(distance, _)| distance)
    }
}
