//! What each request would hit under another set-up.
//!
//! One replay for each routing gives every request's reuse distances and idle times. Sizes and expiry
//! times then only decide how much of each prefix is within reach.

use std::collections::HashMap;

use rayon::prelude::*;

use super::offload::Offload;
use super::routing::{RoundRobinOrder, reroute};
use super::setup::Setup;
use crate::analysis::cache::granularity::Granularity;
use crate::analysis::cache::ideal::{IdealHit, IdealHits, LocalHit, Scale};
use crate::analysis::cache::models::replay_chunks;
use crate::analysis::cache::pool::PoolLayout;
use crate::analysis::cache::replay::replay;
use crate::analysis::cache::request::{AuditedRequest, AuditedRequests};
use crate::analysis::cache::stretch::{Stretch, StretchLists};
use crate::analysis::cache::visit::{Visit, group_by_cache, split_at_restarts};
use crate::analysis::interruptions::restart_times_ms;
use crate::analysis::totals::share_of_sums;
use crate::plan::Router;
use crate::prefix::Prefixes;
use crate::records::{Row, Run};

/// A request of the run whose prompt is known.
pub struct Simulated<'a> {
    pub request: AuditedRequest<'a>,
    pub ideal: IdealHit<'a>,
    /// The others only fill the cache.
    pub is_counted: bool,
}

pub struct Simulation<'a> {
    run: &'a Run,
    prefixes: &'a Prefixes,
    audited: &'a AuditedRequests<'a>,
    simulated: &'a [Simulated<'a>],
    granularity: Granularity,
    scale: Scale,
    offload: Offload,
    /// The share of an earlier answer that hits where the cache still holds its prompt.
    answer_share: f64,
}

/// The sums over the counted requests.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub hit: f64,
    /// The part of the hits that the second tier supplies.
    pub reloaded: f64,
    /// The most room that the requests which were decoding together took.
    pub decoding_room: u64,
}

/// Where the prefixes are on the replicas that get their requests, by the records' indexes.
#[derive(Default)]
struct Placements {
    ideal_hits: IdealHits,
    chunks: StretchLists,
}

impl<'a> Simulation<'a> {
    pub fn new(
        run: &'a Run,
        prefixes: &'a Prefixes,
        audited: &'a AuditedRequests<'a>,
        simulated: &'a [Simulated<'a>],
        granularity: Granularity,
        offload: Offload,
        base: &Setup,
    ) -> Self {
        let scale = Scale::between(
            simulated.iter().map(|own| (own.request.input(), own.ideal.local_input)),
        );
        let answer_share = answer_share(simulated, base);
        Self { run, prefixes, audited, simulated, granularity, scale, offload, answer_share }
    }

    /// The totals of set-ups that all have the same replicas and route.
    pub fn totals(&self, setups: &[Setup], order: RoundRobinOrder) -> Vec<Totals> {
        let has_offload = setups.iter().any(|setup| setup.offload_tokens > 0);
        let placements = self.place_all(&setups[0], order, has_offload);
        setups.par_iter().map(|setup| self.total(&placements, setup)).collect()
    }

    fn place_all(&self, setup: &Setup, order: RoundRobinOrder, has_offload: bool) -> Placements {
        let records = &self.run.records;
        let indexes: Vec<usize> = self.simulated.iter().map(|own| own.request.index()).collect();
        let restarts_ms = restart_times_ms(self.run);
        let caches = match *setup {
            Setup { replicas: 2.., route: None, .. } => {
                group_by_cache(indexes, records, &restarts_ms)
            }
            Setup { replicas, route, .. } => {
                let seed = self.run.info.settings.seed;
                let router =
                    Router { route: route.unwrap_or_default(), num_replicas: replicas, seed };
                let rows: Vec<Row> = indexes.into_iter().map(|index| records.row(index)).collect();
                split_at_restarts(reroute(&rows, &router, order), records, &restarts_ms)
            }
        };
        let mut placements = Placements::default();
        for indexes in caches {
            self.place(&indexes, &mut placements.ideal_hits);
            if has_offload && let Some(size) = self.offload.chunk_tokens {
                let visit_at = |index| self.visit_at(index);
                replay_chunks(self.prefixes, &indexes, visit_at, size, &mut placements.chunks);
            }
        }
        placements
    }

    fn visit_at(&self, index: usize) -> Visit {
        self.audited.get(index).visit().expect("a simulated request's prompt is known")
    }

    /// Replays the requests that meet one cache.
    fn place(&self, indexes: &[usize], ideal_hits: &mut IdealHits) {
        let layout = PoolLayout::of_gpu(self.run, self.granularity);
        let indexes = indexes.iter().copied();
        let mut hits = HashMap::new();
        // An answer that does not hit is computed again, and its first copy goes on taking up room.
        if self.answer_share < 1.0 {
            let visit_at = |index| Visit { hit: None, ..self.visit_at(index) };
            replay(self.prefixes, indexes.clone(), visit_at, layout, |index, _, reach| {
                hits.insert(index, self.with_share_of_answer(reach.tokens, reach.prompted) as u32);
            });
        }
        let visit_at = |index| Visit { hit: hits.get(&index).copied(), ..self.visit_at(index) };
        replay(self.prefixes, indexes, visit_at, layout, |index, _, reach| {
            let request = self.audited.get(index);
            let in_run = request.ideal_hit().expect("a simulated request's prompt is known");
            let local = LocalHit {
                input: in_run.local_input,
                anywhere: reach.tokens,
                without_restarts: reach.tokens,
                shared: in_run.shared,
                reach,
            };
            ideal_hits.set(index, local, request.input(), self.scale, self.granularity);
        });
    }

    fn total(&self, placements: &Placements, setup: &Setup) -> Totals {
        let ttl_ms = ttl_ms(setup);
        let contents = self.offload.contents(setup.offload_tokens);
        let mut totals = Totals::default();
        for Simulated { request, .. } in self.simulated.iter().filter(|own| own.is_counted) {
            let ideal = &placements.ideal_hits.get(request.index());
            let unflushed = ideal.stretches.iter().take_while(|stretch| !stretch.is_flushed);
            let on_gpu = self.hit_in_blocks(held(unflushed, setup.cache_tokens, ttl_ms), ideal);
            let mut reloaded = 0.0;
            for &content in &contents {
                let hit = self.hit_in_second_tier(placements, *request, content, ttl_ms);
                reloaded += (hit - on_gpu).max(0.0);
            }
            reloaded /= contents.len() as f64;
            totals.hit += on_gpu + reloaded;
            totals.reloaded += reloaded;
            totals.decoding_room = totals.decoding_room.max(ideal.decoding_room);
        }
        totals
    }

    fn hit_in_second_tier(
        &self,
        placements: &Placements,
        request: AuditedRequest,
        content: u64,
        ttl_ms: f64,
    ) -> f64 {
        match self.offload.chunk_tokens {
            _ if content == 0 => 0.0,
            Some(size) => {
                let tokens = held(placements.chunks.get(request.index()).iter(), content, ttl_ms);
                (tokens - tokens % size).min(request.input().saturating_sub(1)).into()
            }
            None => {
                let ideal = placements.ideal_hits.get(request.index());
                self.hit_in_blocks(held(ideal.stretches.iter(), content, ttl_ms), &ideal)
            }
        }
    }

    fn hit_in_blocks(&self, held: u32, ideal: &IdealHit) -> f64 {
        self.with_share_of_answer(self.granularity.attainable(held), ideal.prompted)
    }

    /// What hits of a prefix whose first `prompted` tokens were in a prompt, and the rest in an answer.
    fn with_share_of_answer(&self, tokens: u32, prompted: u32) -> f64 {
        let of_answer = tokens.saturating_sub(prompted);
        f64::from(tokens - of_answer) + self.answer_share * f64::from(of_answer)
    }
}

/// Some servers keep no answers, and a model may spell one in other tokens than its tokenizer. An
/// answer that the run's own cache had evicted says nothing of that, and is left out.
fn answer_share(requests: &[Simulated], base: &Setup) -> f64 {
    let hit_and_held = |Simulated { request, ideal, .. }: &Simulated| {
        let still_held = held(ideal.stretches.iter(), base.cache_tokens, ttl_ms(base));
        if still_held < ideal.on_replica {
            return None;
        }
        let of_answer = request.cached()?.min(ideal.on_replica).checked_sub(ideal.prompted)?;
        Some((of_answer, ideal.on_replica - ideal.prompted))
    };
    share_of_sums(requests.iter().filter_map(hit_and_held)).unwrap_or(1.0)
}

fn ttl_ms(setup: &Setup) -> f64 {
    setup.ttl_sec.map_or(f64::INFINITY, |seconds| 1e3 * seconds)
}

/// How much of a prefix a tier of this size still holds.
fn held(stretches: impl Iterator<Item = Stretch>, size: u64, ttl_ms: f64) -> u32 {
    let alive = stretches.take_while(|stretch| f64::from(stretch.idle_ms) <= ttl_ms);
    alive.map(|stretch| stretch.held_within(size)).sum()
}
