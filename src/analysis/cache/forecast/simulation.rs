//! What each request would hit under another set-up.
//!
//! One replay for each routing gives every request's reuse distances and idle times. Sizes and expiry
//! times then only decide how much of each prefix is within reach.

use rayon::prelude::*;

use super::offload::Offload;
use super::routing::{RoundRobinOrder, reroute};
use super::setup::Setup;
use crate::analysis::cache::granularity::Granularity;
use crate::analysis::cache::ideal::{IdealHit, LocalHit, Scale};
use crate::analysis::cache::models::replay_chunks;
use crate::analysis::cache::pool::{PoolLayout, Stretch};
use crate::analysis::cache::replay::replay;
use crate::analysis::cache::request::AuditedRequest;
use crate::analysis::cache::visit::{Visit, group_by_cache, split_at_restarts};
use crate::analysis::interruptions::restart_times_ms;
use crate::analysis::totals::share_of_sums;
use crate::plan::Router;
use crate::prefix::Prefixes;
use crate::records::{Row, Run};

/// A request of the run whose prompt is known.
pub struct Simulated<'a> {
    pub request: &'a AuditedRequest<'a>,
    pub ideal: &'a IdealHit,
    /// The others only fill the cache.
    pub is_counted: bool,
}

pub struct Simulation<'a> {
    run: &'a Run,
    prefixes: &'a Prefixes,
    requests: &'a [Simulated<'a>],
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

/// Where one request's prefix is on the replica that gets it.
struct Placement {
    input: u32,
    ideal: IdealHit,
    chunks: Vec<Stretch>,
}

impl<'a> Simulation<'a> {
    pub fn new(
        run: &'a Run,
        prefixes: &'a Prefixes,
        requests: &'a [Simulated<'a>],
        granularity: Granularity,
        offload: Offload,
        base: &Setup,
    ) -> Self {
        let scale =
            Scale::between(requests.iter().map(|own| (own.request.input, own.ideal.local_input)));
        let answer_share = answer_share(requests, base);
        Self { run, prefixes, requests, granularity, scale, offload, answer_share }
    }

    /// The totals of set-ups that all have the same replicas and route.
    pub fn totals(&self, setups: &[Setup], order: RoundRobinOrder) -> Vec<Totals> {
        let records: Vec<Row> = self.requests.iter().map(|own| own.request.record).collect();
        let restarts_ms = restart_times_ms(self.run);
        let caches = match setups[0] {
            Setup { replicas: 2.., route: None, .. } => group_by_cache(&records, &restarts_ms),
            Setup { replicas, route, .. } => {
                let seed = self.run.info.settings.seed;
                let router =
                    Router { route: route.unwrap_or_default(), num_replicas: replicas, seed };
                split_at_restarts(reroute(&records, &router, order), &records, &restarts_ms)
            }
        };
        let has_offload = setups.iter().any(|setup| setup.offload_tokens > 0);
        let placements: Vec<Placement> =
            caches.par_iter().flat_map_iter(|places| self.place(places, has_offload)).collect();
        setups.par_iter().map(|setup| self.total(&placements, setup)).collect()
    }

    /// Replays the requests that meet one cache, and gives the counted ones.
    fn place(&self, places: &[usize], has_offload: bool) -> Vec<Placement> {
        let layout = PoolLayout {
            block_size: self.granularity.step,
            has_partial_blocks: true,
            reset_at: self.run.info.cache.reset_at_ms,
        };
        let visit_at = |&place: &usize| Visit { hit: None, ..self.requests[place].ideal.visit };
        let mut visits: Vec<Visit> = places.iter().map(visit_at).collect();
        let mut reaches = replay(self.prefixes, &visits, layout);
        // An answer that does not hit is computed again, and its first copy goes on taking up room.
        if self.answer_share < 1.0 {
            for (visit, reach) in visits.iter_mut().zip(&reaches) {
                visit.hit = Some(self.with_share_of_answer(reach.tokens, reach.prompted) as u32);
            }
            reaches = replay(self.prefixes, &visits, layout);
        }
        let chunks = match self.offload.chunk_tokens {
            Some(size) if has_offload => replay_chunks(self.prefixes, visits.into_iter(), size),
            _ => vec![Vec::new(); places.len()],
        };

        let mut placements = Vec::new();
        for ((&place, reach), chunks) in places.iter().zip(reaches).zip(chunks) {
            let Simulated { request, ideal, is_counted: true } = self.requests[place] else {
                continue;
            };
            let local = LocalHit {
                visit: ideal.visit,
                input: ideal.local_input,
                anywhere: reach.tokens,
                without_restarts: reach.tokens,
                shared: ideal.shared,
                reach,
            };
            let ideal = IdealHit::new(local, request.input, self.scale, self.granularity);
            placements.push(Placement { input: request.input, ideal, chunks });
        }
        placements
    }

    fn total(&self, placements: &[Placement], setup: &Setup) -> Totals {
        let ttl_ms = ttl_ms(setup);
        let contents = self.offload.contents(setup.offload_tokens);
        let mut totals = Totals::default();
        for placement in placements {
            let ideal = &placement.ideal;
            let unflushed = ideal.stretches.iter().take_while(|stretch| !stretch.is_flushed);
            let on_gpu = self.hit_in_blocks(held(unflushed, setup.cache_tokens, ttl_ms), ideal);
            let mut reloaded = 0.0;
            for &content in &contents {
                reloaded += (self.hit_in_second_tier(placement, content, ttl_ms) - on_gpu).max(0.0);
            }
            reloaded /= contents.len() as f64;
            totals.hit += on_gpu + reloaded;
            totals.reloaded += reloaded;
            totals.decoding_room = totals.decoding_room.max(ideal.decoding_room);
        }
        totals
    }

    fn hit_in_second_tier(&self, placement: &Placement, content: u64, ttl_ms: f64) -> f64 {
        let Placement { input, ideal, chunks } = placement;
        match self.offload.chunk_tokens {
            _ if content == 0 => 0.0,
            Some(size) => {
                let tokens = held(chunks.iter(), content, ttl_ms);
                (tokens - tokens % size).min(input.saturating_sub(1)).into()
            }
            None => self.hit_in_blocks(held(ideal.stretches.iter(), content, ttl_ms), ideal),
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
        let of_answer = request.cached?.min(ideal.on_replica).checked_sub(ideal.prompted)?;
        Some((of_answer, ideal.on_replica - ideal.prompted))
    };
    share_of_sums(requests.iter().filter_map(hit_and_held)).unwrap_or(1.0)
}

fn ttl_ms(setup: &Setup) -> f64 {
    setup.ttl_sec.map_or(f64::INFINITY, |seconds| 1e3 * seconds)
}

/// How much of a prefix a tier of this size still holds.
fn held<'a>(stretches: impl Iterator<Item = &'a Stretch>, size: u64, ttl_ms: f64) -> u32 {
    let alive = stretches.take_while(|stretch| f64::from(stretch.idle_ms) <= ttl_ms);
    alive.map(|stretch| stretch.held_within(size)).sum()
}
