//! How the audit was made, and how far it can be trusted.

use std::collections::BTreeMap;

use serde::Serialize;

use super::granularity::Granularity;
use super::models::{FittedModel, ModelKind};
use super::request::{AuditedRequest, AuditedRequests};
use crate::analysis::statistic::mean;
use crate::prefix::{Prefixes, Rewrite, TemplateSource};
use crate::records::{Facts, Run};
use crate::server::Metric;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AuditMethod {
    pub template: TemplateSource,
    pub template_problem: Option<String>,
    pub block_size: u32,
    /// The step that the server's hits came in, if it is coarser than the block size.
    pub hit_step: Option<u32>,
    /// Whether the server's own gauge showed requests waiting in its queue.
    pub assumes_queue: bool,
    /// The rule by which the server says that it evicts.
    pub eviction_policy: Option<String>,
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

/// The kind of cache that explains the run, and what it shows beyond a size in tokens.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ModelSummary {
    pub kind: ModelKind,
    /// The size of a second tier's chunks.
    pub chunk_tokens: Option<u32>,
    /// The bounds on the number of conversations that a cache of slots holds.
    pub min_conversations: Option<u64>,
    pub max_conversations: Option<u64>,
    /// The bounds on how long a cache with expiry keeps a prefix that is not used.
    pub min_expiry_sec: Option<f64>,
    pub max_expiry_sec: Option<f64>,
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
    pub fn of(
        run: &Run,
        prefixes: &Prefixes,
        requests: &AuditedRequests,
        granularity: Granularity,
    ) -> Self {
        let Granularity { block_size, step, .. } = granularity;
        let mut differences: Vec<f64> = requests.iter().filter_map(count_difference).collect();
        let requests_compared = differences.len();
        differences.retain(|&difference| difference != 0.0);
        let requests_skipped = requests
            .iter()
            .filter(|request| request.record().is_ok() && request.ideal_hit().is_none())
            .count();
        let is_unconfirmed = requests_compared == 0 && prefixes.template == TemplateSource::Assumed;
        Self {
            template: prefixes.template,
            template_problem: run.info.cache.template_problem.clone(),
            block_size,
            hit_step: if step > block_size { Some(step) } else { None },
            assumes_queue: shows_queue(run),
            eviction_policy: run.info.server.cache.eviction_policy.clone(),
            approximate: !differences.is_empty() || is_unconfirmed || requests_skipped > 0,
            requests_compared,
            requests_differing: differences.len(),
            mean_difference_tokens: mean(&differences),
            requests_skipped,
        }
    }
}

impl ModelSummary {
    pub fn of(model: &FittedModel) -> Self {
        let mut summary = Self {
            kind: model.kind,
            chunk_tokens: model.trusted_chunks().map(|chunks| chunks.size),
            min_conversations: None,
            max_conversations: None,
            min_expiry_sec: None,
            max_expiry_sec: None,
        };
        if model.kind == ModelKind::Slots {
            summary.min_conversations = model.min();
            summary.max_conversations = model.max();
        } else if model.kind == ModelKind::Expiry {
            summary.min_expiry_sec = model.min().map(|ms| ms as f64 / 1e3);
            summary.max_expiry_sec = model.max().map(|ms| ms as f64 / 1e3);
        }
        summary
    }
}

fn shows_queue(run: &Run) -> bool {
    let mut readings = run.scrapes.iter().filter_map(|scrape| scrape.readings.as_ref());
    readings.any(|readings| readings.get(&Metric::Waiting).is_some_and(|&waiting| waiting > 0.0))
}

/// The server's count of a request's input less the local one, if both are known.
fn count_difference(request: AuditedRequest) -> Option<f64> {
    let server = request.record().server_input()?;
    let local = request.ideal_hit()?.local_input;
    Some(f64::from(server) - f64::from(local))
}

/// Sums the forfeited tokens of the measured successes by cause.
pub fn forfeits(requests: &AuditedRequests) -> Vec<Forfeit> {
    let measured = requests.measured_successes();
    let ideal_hits = measured.clone().filter_map(AuditedRequest::ideal_hit);
    let input_tokens: f64 = ideal_hits.map(|hit| f64::from(hit.local_input)).sum();

    let mut by_cause = BTreeMap::new();
    for (cause, tokens) in measured.filter_map(|request| request.path()?.forfeited) {
        let nothing_yet = Forfeit { cause, requests: 0, tokens: 0, share_of_input: 0.0 };
        let forfeit = by_cause.entry(cause).or_insert(nothing_yet);
        forfeit.requests += 1;
        forfeit.tokens += u64::from(tokens);
        forfeit.share_of_input = forfeit.tokens as f64 / input_tokens;
    }
    by_cause.into_values().collect()
}
