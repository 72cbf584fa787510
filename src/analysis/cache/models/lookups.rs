//! The requests as the models see them.

use crate::analysis::cache::granularity::Granularity;
use crate::analysis::cache::ideal::{FEWEST_EXTRA_TOKENS, IdealHit};
use crate::analysis::cache::request::AuditedRequest;
use crate::analysis::cache::visit::group_by_cache;
use crate::analysis::interruptions::restart_times_ms;
use crate::prefix::Prefixes;
use crate::records::{Row, Run};

/// One request's look into the cache.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    /// Its place among the lookups.
    pub place: usize,
    /// The request's place among the audited requests.
    pub request: usize,
    pub record: Row<'a>,
    pub ideal: &'a IdealHit,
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

pub struct Lookups<'a> {
    pub prefixes: &'a Prefixes,
    pub granularity: Granularity,
    pub reset_at: Option<f64>,
    /// They are in the order of their admission.
    pub all: Vec<Lookup<'a>>,
    /// The places of each replica's lookups. A restarted server counts as another replica.
    pub replicas: Vec<Vec<usize>>,
}

impl<'a> Lookups<'a> {
    /// `hit_of` gives the tokens that the tiers in question supplied. Returns None if the run shows
    /// nothing of its cache: without prefixes, without counts, or without a hit or a block size.
    pub fn of(
        run: &'a Run,
        requests: &'a [AuditedRequest],
        granularity: Granularity,
        hit_of: impl Fn(&AuditedRequest) -> Option<u32>,
    ) -> Option<Self> {
        let prefixes = run.whole_prefixes()?;
        let coarsest_step = granularity.coarsest_step?;
        let opening = prefixes.opening_tokens;
        let mut all = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            let Some(ideal) = &request.ideal_hit else { continue };
            if ideal.visit.computed.is_none() {
                continue;
            }
            let counted = hit_of(request);
            let hit = counted.unwrap_or(ideal.on_replica);
            let slack = ideal.tolerance.max(granularity.step);
            all.push(Lookup {
                place: 0,
                request: index,
                record: request.record,
                ideal,
                hit,
                is_counted: counted.is_some(),
                slack,
                first_miss: hit.max(opening).saturating_add(slack).saturating_add(coarsest_step),
                opening,
            });
        }
        if !all.iter().any(|lookup| lookup.is_counted) {
            return None;
        }

        all.sort_by(|a, b| a.ideal.visit.admitted.total_cmp(&b.ideal.visit.admitted));
        for (place, lookup) in all.iter_mut().enumerate() {
            lookup.place = place;
        }
        let records: Vec<Row> = all.iter().map(|lookup| lookup.record).collect();
        let replicas = group_by_cache(&records, &restart_times_ms(run));
        Some(Self { prefixes, granularity, reset_at: run.info.cache.reset_at_ms, all, replicas })
    }

    pub fn has_hit(&self) -> bool {
        self.all.iter().any(|lookup| lookup.is_counted && lookup.hit > 0)
    }
}

impl Lookup<'_> {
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
