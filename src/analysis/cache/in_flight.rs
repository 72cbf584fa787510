//! What a request has in common with others that the server may not have computed yet.

use super::visit::{Visit, Visits};
use crate::base::packed::PackedCounts;
use crate::prefix::ROOT;

/// The longest prefix that a prompt shares with another request. A server that queues can use either.
#[derive(Clone, Copy)]
pub struct SharedPrefix {
    /// Among the requests that were sent before this one.
    pub with_earlier: u32,
    /// Among the requests that were sent before this one's first token.
    pub with_any: u32,
}

/// The `SharedPrefix` of each record that has a visit.
#[derive(Default)]
pub struct SharedPrefixes {
    with_earlier: PackedCounts,
    with_any: PackedCounts,
}

impl SharedPrefixes {
    pub fn of(visits: &Visits) -> Self {
        let prefixes = visits.prefixes;
        let first_sends = first_sends(visits);
        let shared_by = |visit: &Visit, deadline: f64| {
            let is_shared = |&node: &u32| {
                let [first, second] = first_sends[node as usize];
                let is_own = first == visit.sent && !visit.was_refused;
                (if is_own { second } else { first }) <= deadline
            };
            prefixes.length(prefixes.ancestry(visit.path.prompt).find(is_shared).unwrap_or(ROOT))
        };
        let mut shared = Self::default();
        for index in visits.indexes() {
            let visit = visits.get(index);
            shared.with_earlier.set(index, shared_by(&visit, visit.sent));
            shared.with_any.set(index, shared_by(&visit, visit.computed.unwrap_or(visit.ended)));
        }
        shared
    }

    pub fn get(&self, index: usize) -> SharedPrefix {
        SharedPrefix {
            with_earlier: self.with_earlier.get(index),
            with_any: self.with_any.get(index),
        }
    }
}

/// When the first two visits through each node were sent. One of them is not the visit that asks.
fn first_sends(visits: &Visits) -> Vec<[f64; 2]> {
    let mut first_sends = vec![[f64::INFINITY; 2]; visits.prefixes.nodes.len()];
    for visit in visits.indexes().map(|index| visits.get(index)) {
        if visit.was_refused {
            continue;
        }
        for node in visits.prefixes.ancestry(visit.path.answered) {
            let [first, second] = &mut first_sends[node as usize];
            // The two earlier visits have also passed through every node above.
            if visit.sent >= *second {
                break;
            }
            *second = first.max(visit.sent);
            *first = first.min(visit.sent);
        }
    }
    first_sends
}
