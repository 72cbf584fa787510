//! How a router spread the requests, by the header that names who answered.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::case::Case;
use super::hit_rate;

/// A header with more values than this names requests, and not replicas.
pub const MOST_REPLICAS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Routing {
    /// The share of later turns that went where the turn before them had.
    pub stickiness: Option<f64>,
    /// The busiest replica's requests over the mean. 1 is even.
    pub imbalance: f64,
    pub hit_rate_after_stay: Option<f64>,
    pub hit_rate_after_move: Option<f64>,
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Replica {
    pub name: String,
    pub requests: usize,
    pub hit_rate: Option<f64>,
}

impl Routing {
    pub fn of(cases: &[Case]) -> Option<Self> {
        let answered = || {
            cases
                .iter()
                .filter(|case| case.record.is_ok())
                .filter_map(|case| Some((case, case.record.replica.as_ref()?)))
        };
        let went_to: HashMap<_, _> = answered()
            .map(|(case, name)| ((&case.record.conversation_id, case.record.turn), name))
            .collect();
        let (mut by_name, mut stayed, mut moved) =
            (BTreeMap::<_, Vec<&Case>>::new(), Vec::new(), Vec::new());
        for (case, name) in answered().filter(|(case, _)| case.counts()) {
            by_name.entry(name).or_default().push(case);
            match went_to.get(&(&case.record.conversation_id, case.record.turn.wrapping_sub(1))) {
                Some(&before) if before == name => stayed.push(case),
                Some(_) => moved.push(case),
                None => {}
            }
        }
        let busiest =
            by_name.values().map(Vec::len).max().filter(|_| by_name.len() <= MOST_REPLICAS)?;
        let (total, later_turns) =
            (by_name.values().map(Vec::len).sum::<usize>(), stayed.len() + moved.len());
        let replica = |(name, cases): (&&String, &Vec<&Case>)| Replica {
            name: name.to_string(),
            requests: cases.len(),
            hit_rate: hit_rate(cases),
        };
        Some(Self {
            stickiness: (later_turns > 0).then(|| stayed.len() as f64 / later_turns as f64),
            imbalance: (busiest * by_name.len()) as f64 / total as f64,
            hit_rate_after_stay: hit_rate(&stayed),
            hit_rate_after_move: hit_rate(&moved),
            replicas: by_name.iter().map(replica).collect(),
        })
    }
}
