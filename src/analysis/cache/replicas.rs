//! How the requests were spread over replicas, and what each replica's cache did.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

use super::capacity::Capacity;
use super::granularity::Granularity;
use super::hit_rate::hit_rate;
use super::models::{FittedModel, Lookups, choose};
use super::request::{AuditedRequest, AuditedRequests};
use super::visit::MOST_REPLICAS;
use crate::analysis::totals::{share, share_of_sums};
use crate::records::{Facts, Fields, Run};

/// Each fit takes a pass over the whole run, and the summary lists no more replicas than this.
const MOST_FITTED: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Routing {
    /// The share of later turns that went to the same replica as the turn before them.
    pub stickiness: Option<f64>,
    /// The busiest replica's requests over the mean. It is 1 for an even spread.
    pub imbalance: f64,
    pub hit_rate_after_stay: Option<f64>,
    pub hit_rate_after_move: Option<f64>,
    /// Whether the replicas' caches were seen to differ in size.
    pub sizes_differ: bool,
    pub replicas: Vec<ReplicaSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReplicaSummary {
    pub name: String,
    pub requests: usize,
    pub hit_rate: Option<f64>,
    /// What could have hit of the prefixes that this replica had computed itself.
    pub ideal_hit_rate: Option<f64>,
    /// The share of its requests that the model of its cache alone reproduces.
    pub explained_share: Option<f64>,
    #[serde(flatten)]
    pub capacity: Capacity,
}

/// The model of each replica's cache, by the replica's name.
pub type ReplicaModels<'a> = BTreeMap<&'a str, FittedModel>;

/// Fits a model to each replica's requests alone, since their caches may differ.
pub fn fit_each<'a>(
    run: &Run,
    requests: &'a AuditedRequests,
    granularity: Granularity,
) -> ReplicaModels<'a> {
    let names: BTreeSet<&str> =
        requests.iter().filter_map(|request| request.record().replica()).collect();
    let mut models = BTreeMap::new();
    if !(2..=MOST_FITTED).contains(&names.len()) {
        return models;
    }
    for name in names {
        let hit_of = |request: AuditedRequest| {
            if request.record().replica() == Some(name) { request.cached() } else { None }
        };
        if let Some(lookups) = Lookups::of(run, requests, granularity, &hit_of) {
            models.insert(name, choose(&lookups, run.info.server.eviction_unit()));
        }
    }
    models
}

/// Whether there is no size that all of the replicas' caches could have.
pub fn differ_in_size(models: &ReplicaModels) -> bool {
    let largest_min = models.values().filter_map(|own| own.capacity.capacity_min_tokens).max();
    let smallest_max = models.values().filter_map(|own| own.capacity.capacity_max_tokens).min();
    largest_min.zip(smallest_max).is_some_and(|(min, max)| min > max)
}

impl Routing {
    /// The routing of the measured successes. It is None if they name no replica, or too many.
    pub fn of(requests: &AuditedRequests, models: &ReplicaModels) -> Option<Self> {
        let replica_of_turn = replica_of_each_turn(requests);
        let mut by_replica = BTreeMap::<&str, Vec<AuditedRequest>>::new();
        let mut stayed = Vec::new();
        let mut moved = Vec::new();
        for request in requests.measured_successes() {
            let record = request.record();
            let Some(replica) = record.replica() else { continue };
            by_replica.entry(replica).or_default().push(request);
            let previous_turn = (record.conversation_id(), record.turn().wrapping_sub(1));
            match replica_of_turn.get(&previous_turn) {
                Some(&previous) if previous == replica => stayed.push(request),
                Some(_) => moved.push(request),
                None => {}
            }
        }
        if by_replica.len() > MOST_REPLICAS {
            return None;
        }

        let busiest = by_replica.values().map(Vec::len).max()?;
        let total: usize = by_replica.values().map(Vec::len).sum();
        let replicas =
            by_replica.iter().map(|(&name, requests)| ReplicaSummary {
                name: name.to_owned(),
                requests: requests.len(),
                hit_rate: hit_rate(requests.iter().copied()),
                ideal_hit_rate: share_of_sums(requests.iter().filter_map(|request| {
                    Some((request.ideal_hit()?.on_replica, request.input()))
                })),
                explained_share: models.get(name).map(|model| model.fit.explained_share()),
                capacity: models.get(name).map(|model| model.capacity).unwrap_or_default(),
            });
        Some(Self {
            stickiness: share(stayed.len() as u64, (stayed.len() + moved.len()) as u64),
            imbalance: (busiest * by_replica.len()) as f64 / total as f64,
            hit_rate_after_stay: hit_rate(stayed.into_iter()),
            hit_rate_after_move: hit_rate(moved.into_iter()),
            sizes_differ: differ_in_size(models),
            replicas: replicas.collect(),
        })
    }
}

/// The replica that answered each successful request of either phase, by conversation and turn.
fn replica_of_each_turn<'a>(requests: &'a AuditedRequests) -> HashMap<(&'a str, u32), &'a str> {
    let mut replicas = HashMap::new();
    for request in requests.iter() {
        let record = request.record();
        if record.is_ok()
            && let Some(replica) = record.replica()
        {
            replicas.insert((record.conversation_id(), record.turn()), replica);
        }
    }
    replicas
}
