//! Each request beside what it could have hit.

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
    let cached_of = |record: Row| {
        let has_count = is_reported
            && record.is_ok()
            && record.server_input().is_some()
            && !claims_too_many_cached(record);
        // Servers leave out a count of zero.
        if has_count { Some(record.cached_tokens().unwrap_or(0)) } else { None }
    };
    // The replay comes first, so that it has given up its room before the requests take theirs.
    let replayed = run.whole_prefixes().map(|prefixes| {
        let visit_of =
            |record| Some((record, Visit::of(record, cached_of(record), prefixes, clue)?));
        let (records, visits) = run.records.iter().filter_map(visit_of).unzip();
        ideal_hits(run, prefixes, records, visits, granularity)
    });
    let mut replayed = replayed.into_iter().flatten().peekable();

    let steady = Steady::part_of(run);
    let mut requests = Vec::with_capacity(run.records.len());
    for record in run.records.iter().filter(|record| record.start_time_ms().is_some()) {
        let ideal_hit = replayed.next_if(|(index, _)| *index == record.index()).map(|(_, hit)| hit);
        let local_input = ideal_hit.as_ref().map_or(0, |hit| hit.local_input);
        requests.push(AuditedRequest {
            record,
            input: record.server_input().unwrap_or(local_input),
            cached: cached_of(record),
            ideal_hit,
            is_measured: record.is_measured() && steady.is_none_or(|part| part.contains(record)),
        });
    }
    requests
}

/// Replays the records' visits, and gives each record's index with what it could have hit.
fn ideal_hits<'a>(
    run: &Run,
    prefixes: &'a Prefixes,
    records: Vec<Row<'a>>,
    visits: Vec<Visit>,
    granularity: Granularity,
) -> impl Iterator<Item = (usize, IdealHit)> + use<'a> {
    let reset_at = run.info.cache.reset_at_ms;
    let layout = PoolLayout { block_size: granularity.step, has_partial_blocks: true, reset_at };
    let mut reaches = replay(prefixes, &visits, layout);
    let anywhere: Vec<u32> = reaches.iter().map(|reach| reach.tokens).collect();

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
    let counts = records
        .iter()
        .zip(&visits)
        .filter_map(|(record, visit)| Some((record.server_input()?, local_input(visit))));
    let scale = Scale::between(counts);
    let shared = shared_prefixes(prefixes, &visits);
    reaches.into_iter().enumerate().map(move |(place, reach)| {
        let visit = visits[place];
        let local = LocalHit {
            visit,
            input: local_input(&visit),
            anywhere: anywhere[place],
            without_restarts: without_restarts[place],
            shared: shared[place],
            reach,
        };
        let input = records[place].server_input().unwrap_or(local.input);
        (records[place].index(), IdealHit::new(local, input, scale, granularity))
    })
}
