//! When requests met the cache. No server says, so it is one of two extremes: when they were sent, or
//! after all the wait that their times allow.

use super::capacity::{self, Exemptions};
use super::request::{self, Assumptions, AuditedRequest};
use super::verdict::Judge;
use super::waiting::ServerPace;
use crate::records::Run;

/// Hosted APIs cache no prefix below about this length.
const HOSTED_MINIMUM: u32 = 1024;
/// Contradictions, as a share of the requests.
const NEGLIGIBLE: f64 = 0.01;

pub struct Explanation<'a> {
    pub requests: Vec<AuditedRequest<'a>>,
    pub judge: Judge,
    pub assumes_queue: bool,
}

/// The times decide, unless the hits clearly say otherwise. Hits alone could not: where all hit or all
/// miss, either extreme explains them, and gives quite another curve.
pub fn explain(run: &Run, block_size: u32) -> Explanation<'_> {
    let step = request::hit_step(&run.records, block_size).unwrap_or(block_size);
    let pace = ServerPace::of(&run.records);
    let assuming = |assumes_queue: bool| {
        let queue = pace.filter(|_| assumes_queue);
        let requests = request::audited_requests(run, Assumptions { block_size, step, queue });
        let exemptions = exemptions(run, &requests, step);
        let capacity = capacity::fit(&requests, exemptions, |request| request.cached);
        Explanation { requests, judge: Judge { capacity, exemptions }, assumes_queue }
    };
    let likely = assuming(pace.is_some_and(|pace| pace.shows_queue));
    let contradictions = likely.judge.capacity.contradictions;
    if contradictions as f64 <= NEGLIGIBLE * likely.requests.len() as f64 {
        return likely;
    }
    let other = assuming(!likely.assumes_queue);
    let fewer = other.judge.capacity.contradictions;
    if is_clearly_less(fewer as f64, contradictions as f64) { other } else { likely }
}

/// Under half, and by two standard deviations, since a few contradictions come from jitter alone.
fn is_clearly_less(count: f64, than: f64) -> bool {
    2.0 * count < than && than - count > 2.0 * (count + than).sqrt()
}

fn exemptions(run: &Run, requests: &[AuditedRequest], block_size: u32) -> Exemptions {
    let shortest =
        requests.iter().filter_map(|request| request.cached).filter(|&cached| cached > 0).min();
    let is_hosted = run.info.server.engine.is_none() && shortest >= Some(HOSTED_MINIMUM);
    Exemptions {
        block_size,
        opening_tokens: run.prefixes.as_ref().map_or(0, |prefixes| prefixes.opening_tokens),
        shortest_hit: if is_hosted { HOSTED_MINIMUM } else { 0 },
    }
}
