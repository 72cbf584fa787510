//! The set-ups that a forecast covers.

use std::time::Duration;

use serde::{Serialize, Serializer};
use strum::VariantArray;

use crate::analysis::cache::models::UNLIMITED;
use crate::plan::{MOST_ROUTED_REPLICAS, Route};

/// A second tier is in the host's memory, which is several times the GPU's.
const OFFLOAD_FACTOR: u64 = 4;
/// Hosted APIs offer these two times.
const USUAL_TTLS_SEC: [f64; 2] = [300.0, 3600.0];

/// Sizes are of one replica. JSON has null for one without a limit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Setup {
    #[serde(serialize_with = "limit_or_null")]
    pub cache_tokens: u64,
    #[serde(serialize_with = "limit_or_null")]
    pub offload_tokens: u64,
    pub replicas: usize,
    /// It is None for one replica, and where requests go to the replicas that they went to in the run.
    pub route: Option<Route>,
    pub ttl_sec: Option<f64>,
}

/// The values to combine. An empty list leaves that setting as it is.
#[derive(Clone, Default)]
pub struct Choices {
    pub cache_tokens: Vec<u64>,
    pub offload_tokens: Vec<u64>,
    pub replicas: Vec<usize>,
    pub routes: Vec<Route>,
    pub ttls: Vec<Duration>,
}

fn limit_or_null<S: Serializer>(tokens: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    if *tokens == UNLIMITED { serializer.serialize_none() } else { tokens.serialize(serializer) }
}

impl Setup {
    pub const WITHOUT_LIMIT: Self = Self {
        cache_tokens: UNLIMITED,
        offload_tokens: 0,
        replicas: 1,
        route: None,
        ttl_sec: None,
    };

    /// Set-ups sort by this from the cheapest. The GPUs' memory costs the most.
    pub(super) fn expense(&self) -> (u64, usize, u64, u64) {
        let on_gpus = self.cache_tokens.saturating_mul(self.replicas as u64);
        let ttl_sec = self.ttl_sec.map_or(UNLIMITED, |seconds| seconds as u64);
        (on_gpus, self.replicas, self.offload_tokens, ttl_sec)
    }

    /// The changes that are worth a look, one at a time. `enough` is the size that the run's summary
    /// gives for nearly all that could hit.
    pub(super) fn usual_changes(self, enough: Option<u64>) -> Vec<Self> {
        let mut setups = Vec::new();
        if self.cache_tokens != UNLIMITED {
            let twice = self.cache_tokens.saturating_mul(2);
            let mut sizes = vec![self.cache_tokens / 2, twice];
            sizes.extend(enough.filter(|&tokens| tokens > twice));
            setups.extend(sizes.into_iter().map(|cache_tokens| Self { cache_tokens, ..self }));
            let offload_tokens = match self.offload_tokens {
                0 => self.cache_tokens.saturating_mul(OFFLOAD_FACTOR),
                tokens => tokens.saturating_mul(2),
            };
            setups.push(Self { offload_tokens, ..self });
        }
        if let Some(own_sec) = self.ttl_sec {
            let mut times = USUAL_TTLS_SEC.to_vec();
            if !times.contains(&(2.0 * own_sec)) {
                times.insert(0, 2.0 * own_sec);
            }
            let longer = times.into_iter().filter(|&seconds| seconds > own_sec);
            setups.extend(longer.map(|seconds| Self { ttl_sec: Some(seconds), ..self }));
        }
        let can_be_routed = |count: &usize| (2..=MOST_ROUTED_REPLICAS).contains(count);
        for replicas in [self.replicas, 2 * self.replicas].into_iter().filter(can_be_routed) {
            let routed = |&route| Self { replicas, route: Some(route), ..self };
            setups.extend(Route::VARIANTS.iter().map(routed));
        }
        setups.retain(|setup| *setup != self);
        setups
    }
}

impl Choices {
    pub fn are_empty(&self) -> bool {
        let Self { cache_tokens, offload_tokens, replicas, routes, ttls } = self;
        [cache_tokens.len(), offload_tokens.len(), replicas.len(), routes.len(), ttls.len()]
            == [0; 5]
    }

    /// The number of combinations.
    pub fn count(&self) -> usize {
        let routings = self.routings(Setup::WITHOUT_LIMIT).len();
        let lengths = [self.cache_tokens.len(), self.offload_tokens.len(), self.ttls.len()];
        lengths.into_iter().fold(routings, |product, length| product.saturating_mul(length.max(1)))
    }

    /// Every combination, with the settings of `base` where there is no choice.
    pub(super) fn combinations(&self, base: Setup) -> Vec<Setup> {
        let ttls = Vec::from_iter(self.ttls.iter().map(|ttl| Some(ttl.as_secs_f64())));
        let mut setups = Vec::new();
        for (replicas, route) in self.routings(base) {
            for cache_tokens in or_own(&self.cache_tokens, base.cache_tokens) {
                for offload_tokens in or_own(&self.offload_tokens, base.offload_tokens) {
                    for ttl_sec in or_own(&ttls, base.ttl_sec) {
                        setups.push(Setup {
                            cache_tokens,
                            offload_tokens,
                            replicas,
                            route,
                            ttl_sec,
                        });
                    }
                }
            }
        }
        setups
    }

    fn routings(&self, base: Setup) -> Vec<(usize, Option<Route>)> {
        if self.replicas.is_empty() && self.routes.is_empty() {
            return vec![(base.replicas, base.route)];
        }
        let routes = if self.routes.is_empty() { Route::VARIANTS } else { &self.routes };
        let mut routings = Vec::new();
        // A route needs two replicas to choose from.
        for replicas in or_own(&self.replicas, base.replicas.clamp(2, MOST_ROUTED_REPLICAS)) {
            if replicas == 1 {
                routings.push((1, None));
            } else {
                routings.extend(routes.iter().map(|&route| (replicas, Some(route))));
            }
        }
        routings
    }
}

fn or_own<T: Copy>(chosen: &[T], own: T) -> Vec<T> {
    if chosen.is_empty() { vec![own] } else { chosen.to_vec() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_longer_expiry_is_offered_once() {
        let offered = |own_sec: f64| -> Vec<f64> {
            let base = Setup { ttl_sec: Some(own_sec), ..Setup::WITHOUT_LIMIT };
            let changes = base.usual_changes(None);
            changes.iter().filter_map(|setup| setup.ttl_sec).filter(|&sec| sec > own_sec).collect()
        };
        assert_eq!(offered(100.0), [200.0, 300.0, 3600.0]);
        assert_eq!(offered(150.0), [300.0, 3600.0]);
        assert_eq!(offered(1800.0), [3600.0]);
    }
}
