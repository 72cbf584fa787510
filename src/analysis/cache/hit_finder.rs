//! Replays a run against each of the caches that it met, to find what its requests could have hit.

use super::granularity::Granularity;
use super::ideal::{IdealHits, LocalHit, Scale};
use super::in_flight::SharedPrefixes;
use super::pool::PoolLayout;
use super::replay::replay;
use super::visit::{Visits, group_by_cache};
use crate::analysis::interruptions::restart_times_ms;
use crate::base::packed::PackedCounts;
use crate::records::{Facts, Run};

/// What one replay takes for a cache. Each narrows down what the one before it found.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    AllReplicas,
    Replica,
    ReplicaUntilRestart,
}

struct HitFinder<'a> {
    run: &'a Run,
    visits: &'a Visits<'a>,
    granularity: Granularity,
    scale: Scale,
    shared: SharedPrefixes,
    /// These hold the fields of each record's `LocalHit` that the wider scopes give.
    anywhere: PackedCounts,
    without_restarts: PackedCounts,
    hits: IdealHits,
}

pub fn find_ideal_hits(run: &Run, visits: &Visits, granularity: Granularity) -> IdealHits {
    let counts = visits.indexes().filter_map(|index| {
        let local_input = visits.prefixes.length(visits.path(index).prompt);
        Some((run.records.row(index).server_input()?, local_input))
    });
    let mut finder = HitFinder {
        run,
        visits,
        granularity,
        scale: Scale::between(counts),
        shared: SharedPrefixes::of(visits),
        anywhere: PackedCounts::default(),
        without_restarts: PackedCounts::default(),
        hits: IdealHits::default(),
    };
    finder.replay(visits.indexes(), Scope::AllReplicas);
    finder.replay_apart(&[], Scope::Replica);
    let restarts_ms = restart_times_ms(run);
    if !restarts_ms.is_empty() {
        finder.replay_apart(&restarts_ms, Scope::ReplicaUntilRestart);
    }
    finder.hits
}

impl HitFinder<'_> {
    fn replay_apart(&mut self, restarts_ms: &[f64], scope: Scope) {
        let caches =
            group_by_cache(self.visits.indexes().collect(), &self.run.records, restarts_ms);
        if caches.len() > 1 {
            for indexes in caches {
                self.replay(indexes, scope);
            }
        }
    }

    fn replay(&mut self, indexes: impl IntoIterator<Item = usize>, scope: Scope) {
        let Self { run, visits, granularity, .. } = *self;
        let layout = PoolLayout::of_gpu(run, granularity);
        let visit_at = |index| visits.get(index);
        replay(visits.prefixes, indexes, visit_at, layout, |index, visit, reach| {
            if scope == Scope::AllReplicas {
                self.anywhere.set(index, reach.tokens);
            }
            if scope != Scope::ReplicaUntilRestart {
                self.without_restarts.set(index, reach.tokens);
            }
            let local = LocalHit {
                input: visits.prefixes.length(visit.path.prompt),
                anywhere: self.anywhere.get(index),
                without_restarts: self.without_restarts.get(index),
                shared: self.shared.get(index),
                reach,
            };
            let input = run.records.row(index).server_input().unwrap_or(local.input);
            self.hits.set(index, local, input, self.scale, granularity);
        });
    }
}
