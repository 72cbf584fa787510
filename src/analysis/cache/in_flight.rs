//! What a request has in common with others that the server may not have computed yet.

use rayon::prelude::*;

use super::visit::Visit;
use crate::prefix::{Prefixes, ROOT};

/// The longest prefix that a prompt shares with another request. A server that queues can use either.
#[derive(Clone, Copy)]
pub struct SharedPrefix {
    /// Among the requests that were sent before this one.
    pub with_earlier: u32,
    /// Among the requests that were sent before this one's first token.
    pub with_any: u32,
}

pub fn shared_prefixes(prefixes: &Prefixes, visits: &[Visit]) -> Vec<SharedPrefix> {
    let first_visitors = first_visitors(prefixes, visits);
    let shared_by = |index: usize, deadline: f64| {
        let is_in_time =
            |&other: &u32| other as usize != index && visits[other as usize].sent <= deadline;
        let is_shared =
            |&node: &u32| first_visitors[node as usize].iter().flatten().any(is_in_time);
        prefixes
            .length(prefixes.ancestry(visits[index].path.prompt).find(is_shared).unwrap_or(ROOT))
    };
    let shared = |(index, visit): (usize, &Visit)| SharedPrefix {
        with_earlier: shared_by(index, visit.sent),
        with_any: shared_by(index, visit.computed.unwrap_or(visit.ended)),
    };
    visits.par_iter().enumerate().map(shared).collect()
}

/// The first two visits through each node, so that one of them is not the visit that asks.
fn first_visitors(prefixes: &Prefixes, visits: &[Visit]) -> Vec<[Option<u32>; 2]> {
    let mut order: Vec<usize> =
        (0..visits.len()).filter(|&index| !visits[index].was_refused).collect();
    order.sort_by(|&a, &b| visits[a].sent.total_cmp(&visits[b].sent));
    let mut visitors = vec![[None; 2]; prefixes.nodes.len()];
    for index in order {
        for node in prefixes.ancestry(visits[index].path.answered) {
            match visitors[node as usize].iter_mut().find(|visitor| visitor.is_none()) {
                Some(vacancy) => *vacancy = Some(index as u32),
                None => break,
            }
        }
    }
    visitors
}
