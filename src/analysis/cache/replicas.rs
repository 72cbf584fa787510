//! How a router spread the requests, going by the header that names the replica that answered.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::hit_rate::hit_rate;
use super::request::AuditedRequest;
use super::visit::MOST_REPLICAS;
use crate::analysis::totals::share;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Routing {
    /// The share of later turns that went to the same replica as the turn before them.
    pub stickiness: Option<f64>,
    /// The busiest replica's requests over the mean. It is 1 for an even spread.
    pub imbalance: f64,
    pub hit_rate_after_stay: Option<f64>,
    pub hit_rate_after_move: Option<f64>,
    pub replicas: Vec<ReplicaSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ReplicaSummary {
    pub name: String,
    pub requests: usize,
    pub hit_rate: Option<f64>,
}

impl Routing {
    /// The routing of the measured successes. It is None if they name no replica, or too many.
    pub fn of(requests: &[AuditedRequest]) -> Option<Self> {
        let replica_of_turn = replica_of_each_turn(requests);
        let mut by_replica = BTreeMap::<&str, Vec<&AuditedRequest>>::new();
        let mut stayed = Vec::new();
        let mut moved = Vec::new();
        for request in requests.iter().filter(|request| request.is_measured_success()) {
            let record = request.record;
            let Some(replica) = record.replica.as_deref() else { continue };
            by_replica.entry(replica).or_default().push(request);
            let previous_turn = (record.conversation_id.as_str(), record.turn.wrapping_sub(1));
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
        let replicas = by_replica.iter().map(|(&name, requests)| ReplicaSummary {
            name: name.to_owned(),
            requests: requests.len(),
            hit_rate: hit_rate(requests),
        });
        Some(Self {
            stickiness: share(stayed.len() as u64, (stayed.len() + moved.len()) as u64),
            imbalance: (busiest * by_replica.len()) as f64 / total as f64,
            hit_rate_after_stay: hit_rate(&stayed),
            hit_rate_after_move: hit_rate(&moved),
            replicas: replicas.collect(),
        })
    }
}

/// The replica that answered each successful request of either phase, by conversation and turn.
fn replica_of_each_turn<'a>(requests: &[AuditedRequest<'a>]) -> HashMap<(&'a str, u32), &'a str> {
    let mut replicas = HashMap::new();
    for request in requests {
        let record = request.record;
        if record.is_ok()
            && let Some(replica) = &record.replica
        {
            replicas.insert((record.conversation_id.as_str(), record.turn), replica.as_str());
        }
    }
    replicas
}
