//! How the audit was made, and how far it can be trusted.

use std::collections::BTreeMap;

use serde::Serialize;

use super::admission::Explanation;
use super::request::{AuditedRequest, hit_step, server_input};
use crate::analysis::statistic::mean;
use crate::prefix::{Prefixes, Rewrite, TemplateSource};
use crate::records::Run;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditMethod {
    pub template: TemplateSource,
    pub template_problem: Option<String>,
    pub block_size: u32,
    /// The step that the server's hits came in, if it is coarser than the block size.
    pub hit_step: Option<u32>,
    /// Whether requests were taken to meet the cache after a wait, and not when they were sent.
    pub assumes_queue: bool,
    /// Whether the local token counts differ from the server's, are missing for some requests, or
    /// rest on a template that nothing confirms.
    pub approximate: bool,
    /// The number of requests whose input was counted both by the server and locally.
    pub requests_compared: usize,
    pub requests_differing: usize,
    /// The mean of the server's count less the local one, over the requests where they differ.
    pub mean_difference_tokens: Option<f64>,
    /// The number of successful requests that the template or the tokenizer refused.
    pub requests_skipped: usize,
}

/// Reuse that was given up because a prompt did not start with the turn before it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Forfeit {
    pub cause: Rewrite,
    pub requests: usize,
    pub tokens: u64,
    pub share_of_input: f64,
}

impl AuditMethod {
    pub fn of(run: &Run, prefixes: &Prefixes, explanation: &Explanation, block_size: u32) -> Self {
        let requests = &explanation.requests;
        let mut differences: Vec<f64> = requests.iter().filter_map(count_difference).collect();
        let requests_compared = differences.len();
        differences.retain(|&difference| difference != 0.0);
        let requests_skipped = requests
            .iter()
            .filter(|request| request.record.is_ok() && request.ideal_hit.is_none())
            .count();
        let is_unconfirmed = requests_compared == 0 && prefixes.template == TemplateSource::Assumed;
        Self {
            template: prefixes.template,
            template_problem: run.info.cache.template_problem.clone(),
            block_size,
            hit_step: hit_step(&run.records, block_size),
            assumes_queue: explanation.assumes_queue,
            approximate: !differences.is_empty() || is_unconfirmed || requests_skipped > 0,
            requests_compared,
            requests_differing: differences.len(),
            mean_difference_tokens: mean(&differences),
            requests_skipped,
        }
    }
}

/// The server's count of a request's input less the local one, if both are known.
fn count_difference(request: &AuditedRequest) -> Option<f64> {
    let server = server_input(request.record)?;
    let local = request.ideal_hit.as_ref()?.local_input;
    Some(f64::from(server) - f64::from(local))
}

/// Sums the requests' forfeited tokens by cause.
pub fn forfeits(prefixes: &Prefixes, requests: &[&AuditedRequest]) -> Vec<Forfeit> {
    let input_tokens: f64 = requests
        .iter()
        .filter_map(|request| request.ideal_hit.as_ref())
        .map(|ideal_hit| f64::from(ideal_hit.local_input))
        .sum();
    let mut by_cause = BTreeMap::new();
    for request in requests {
        let record = request.record;
        let Some(path) = prefixes.path(&record.conversation_id, record.turn) else { continue };
        let Some((cause, tokens)) = path.forfeited else { continue };
        let nothing_yet = Forfeit { cause, requests: 0, tokens: 0, share_of_input: 0.0 };
        let forfeit = by_cause.entry(cause).or_insert(nothing_yet);
        forfeit.requests += 1;
        forfeit.tokens += u64::from(tokens);
        forfeit.share_of_input = forfeit.tokens as f64 / input_tokens;
    }
    by_cause.into_values().collect()
}
