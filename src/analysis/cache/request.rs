//! Each request beside what it could have hit.

use rayon::prelude::*;

use super::granularity::Granularity;
use super::ideal::{IdealHit, LocalHit, Scale};
use super::in_flight::shared_prefixes;
use super::pool::PoolLayout;
use super::replay::{Reach, replay};
use super::visit::{AdmissionClue, Visit, group_by_cache};
use crate::analysis::Steady;
use crate::analysis::interruptions::restart_times_ms;
use crate::analysis::totals::claims_too_many_cached;
use crate::prefix::Prefixes;
use crate::records::{Facts, Fields, Row, Run};

pub struct AuditedRequest<'a> {
    pub record: Row<'a>,
    pub input: u32,
    /// None for a request that failed, or that the server gave no usable count for.
    pub cached: Option<u32>,
    pub ideal_hit: Option<IdealHit>,
    /// What lies outside a steady part fills the cache, as a warm-up does, and is in no figure.
    is_measured: bool,
}

impl AuditedRequest<'_> {
    pub fn is_measured_success(&self) -> bool {
        self.is_measured && self.record.is_ok()
    }

    /// What it hit and what it could have, where both are known.
    pub fn cached_and_ideal(&self) -> Option<(u32, &IdealHit)> {
        self.cached.zip(self.ideal_hit.as_ref())
    }
}

/// Gives one for each request that left, in the records' order.
pub fn audited_requests(
    run: &Run,
    granularity: Granularity,
    clue: AdmissionClue,
) -> Vec<AuditedRequest<'_>> {
    let is_reported = run.records.iter().any(|record| record.cached_tokens().is_some());
    let steady = Steady::part_of(run);
    let mut requests = Vec::new();
    for record in run.records.iter() {
        if record.start_time_ms().is_none() {
            continue;
        }
        let input = record.server_input();
        let has_count =
            is_reported && record.is_ok() && input.is_some() && !claims_too_many_cached(record);
        // Servers leave out a count of zero.
        let cached = if has_count { Some(record.cached_tokens().unwrap_or(0)) } else { None };
        let input = input.unwrap_or(0);
        let is_measured = record.is_measured() && steady.is_none_or(|part| part.contains(record));
        requests.push(AuditedRequest { record, input, cached, ideal_hit: None, is_measured });
    }
    if let Some(prefixes) = run.whole_prefixes() {
        add_ideal_hits(&mut requests, run, prefixes, granularity, clue);
    }
    requests
}

fn add_ideal_hits(
    requests: &mut [AuditedRequest],
    run: &Run,
    prefixes: &Prefixes,
    granularity: Granularity,
    clue: AdmissionClue,
) {
    let (mut requests, visits): (Vec<&mut AuditedRequest>, Vec<Visit>) = requests
        .par_iter_mut()
        .filter_map(|request| {
            Visit::of(request.record, request.cached, prefixes, clue).map(|visit| (request, visit))
        })
        .unzip();
    let reset_at = run.info.cache.reset_at_ms;
    let layout = PoolLayout { block_size: granularity.step, has_partial_blocks: true, reset_at };
    let mut reaches = replay(prefixes, &visits, layout);
    let anywhere: Vec<u32> = reaches.iter().map(|reach| reach.tokens).collect();

    let records: Vec<Row> = requests.iter().map(|request| request.record).collect();
    let replay_apart = |caches: Vec<Vec<usize>>, reaches: &mut [Reach]| {
        if caches.len() < 2 {
            return;
        }
        for places in caches {
            let own: Vec<Visit> = places.iter().map(|&place| visits[place]).collect();
            for (place, reach) in places.into_iter().zip(replay(prefixes, &own, layout)) {
                reaches[place] = reach;
            }
        }
    };
    replay_apart(group_by_cache(&records, &[]), &mut reaches);
    let without_restarts: Vec<u32> = reaches.iter().map(|reach| reach.tokens).collect();
    let restarts_ms = restart_times_ms(run);
    if !restarts_ms.is_empty() {
        replay_apart(group_by_cache(&records, &restarts_ms), &mut reaches);
    }

    let local_input = |visit: &Visit| prefixes.length(visit.path.prompt);
    let counts = requests
        .iter()
        .zip(&visits)
        .filter_map(|(request, visit)| Some((request.record.server_input()?, local_input(visit))));
    let scale = Scale::between(counts);
    let shared = shared_prefixes(prefixes, &visits);
    requests.par_iter_mut().zip(reaches).enumerate().for_each(|(place, (request, reach))| {
        let visit = visits[place];
        let input = local_input(&visit);
        let local = LocalHit {
            visit,
            input,
            anywhere: anywhere[place],
            without_restarts: without_restarts[place],
            shared: shared[place],
            reach,
        };
        request.input = request.record.server_input().unwrap_or(input);
        request.ideal_hit = Some(IdealHit::new(local, request.input, scale, granularity));
    });
}
