//! Which of several replicas a request goes to. The load and the forecast both follow this rule.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rand::RngExt;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::seed;

/// The counts of requests in flight are in shared memory, whose size is fixed.
pub const MOST_ROUTED_REPLICAS: usize = 256;

/// How requests are spread over replicas.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Route {
    /// Conversations go to the replicas in turn, and each stays there with its sub-agents.
    #[default]
    Sticky,
    /// Requests go to the replicas in turn.
    RoundRobin,
    /// Each request goes to a replica that is drawn from the run's seed.
    Random,
    /// Each request goes to the replica with the fewest requests in flight.
    LeastLoaded,
}

pub struct Router {
    pub route: Route,
    pub num_replicas: usize,
    pub seed: u64,
}

pub struct RoutedRequest<'a> {
    /// The number of its conversation, in the order in which those begin.
    pub conversation: usize,
    pub stream_id: &'a str,
    pub turn: u32,
}

/// What all of a run's clients know of the replicas.
#[repr(C)]
pub struct ReplicaLoads {
    num_routed: AtomicUsize,
    in_flight: [AtomicUsize; MOST_ROUTED_REPLICAS],
}

impl Default for ReplicaLoads {
    fn default() -> Self {
        let in_flight = std::array::from_fn(|_| AtomicUsize::default());
        Self { num_routed: AtomicUsize::default(), in_flight }
    }
}

impl ReplicaLoads {
    pub fn release(&self, replica: usize) {
        self.in_flight[replica].fetch_sub(1, SeqCst);
    }
}

impl Router {
    /// Chooses a replica, and counts the request as in flight there until it is released.
    pub fn claim(&self, loads: &ReplicaLoads, request: &RoutedRequest) -> usize {
        let count = self.num_replicas;
        let next_in_turn = || loads.num_routed.fetch_add(1, SeqCst) % count;
        let replica = match self.route {
            Route::Sticky => request.conversation % count,
            Route::RoundRobin => next_in_turn(),
            Route::Random => {
                let keys = [xxh3_64(request.stream_id.as_bytes()), request.turn.into()];
                seed::rng(self.seed, "route", &keys).random_range(..count)
            }
            Route::LeastLoaded => {
                // Replicas with equal loads take turns, or the first would get all of a light load.
                let first = next_in_turn();
                let replicas = (first..count).chain(0..first);
                replicas.min_by_key(|&replica| loads.in_flight[replica].load(SeqCst)).unwrap_or(0)
            }
        };
        loads.in_flight[replica].fetch_add(1, SeqCst);
        replica
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_loaded_replica_gets_the_request_and_equal_ones_take_turns() {
        let router = Router { route: Route::LeastLoaded, num_replicas: 3, seed: 0 };
        let loads = ReplicaLoads::default();
        let claim =
            || router.claim(&loads, &RoutedRequest { conversation: 0, stream_id: "", turn: 1 });
        assert_eq!([claim(), claim(), claim()], [0, 1, 2]);
        for _ in 0..3 {
            loads.release(2);
            assert_eq!(claim(), 2);
        }
    }
}
