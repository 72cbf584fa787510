//! How the audit was made, and how far it can be trusted.

use std::collections::BTreeMap;

use serde::Serialize;

use super::admission::Explanation;
use super::case::{Case, hit_step, server_input};
use crate::prefix::{Prefixes, Rewrite, TemplateSource};
use crate::records::Run;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Method {
    pub template: TemplateSource,
    pub template_problem: Option<String>,
    pub block_size: u32,
    /// Where hits came in coarser steps than that.
    pub hit_step: Option<u32>,
    /// Requests were taken to meet the cache after a wait, and not when they were sent.
    pub assumes_queue: bool,
    /// The local counts differ from the server's, or rest on a template that nothing confirms.
    pub approximate: bool,
    pub requests_compared: usize,
    pub requests_differing: usize,
    /// The server's count less the local one, over those that differ.
    pub mean_difference_tokens: Option<f64>,
    /// Successful requests that the template or tokenizer refused.
    pub requests_skipped: usize,
}

/// Reuse that was given up because a prompt did not start with the turn before.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Forfeit {
    pub cause: Rewrite,
    pub requests: usize,
    pub tokens: u64,
    pub share_of_input: f64,
}

impl Method {
    pub fn of(run: &Run, prefixes: &Prefixes, explanation: &Explanation, block_size: u32) -> Self {
        let cases = &explanation.cases;
        let difference = |case: &Case| {
            Some(
                f64::from(server_input(case.record)?)
                    - f64::from(case.chance.as_ref()?.local_input),
            )
        };
        let mut differences: Vec<f64> = cases.iter().filter_map(difference).collect();
        let requests_compared = differences.len();
        differences.retain(|&difference| difference != 0.0);
        let requests_skipped =
            cases.iter().filter(|case| case.record.is_ok() && case.chance.is_none()).count();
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
            mean_difference_tokens: (!differences.is_empty())
                .then(|| differences.iter().sum::<f64>() / differences.len() as f64),
            requests_skipped,
        }
    }
}

pub fn forfeits(prefixes: &Prefixes, cases: &[&Case]) -> Vec<Forfeit> {
    let input: f64 = cases
        .iter()
        .filter_map(|case| case.chance.as_ref())
        .map(|chance| f64::from(chance.local_input))
        .sum();
    let mut by_cause = BTreeMap::<_, (usize, u64)>::new();
    for (cause, tokens) in cases
        .iter()
        .filter_map(|case| prefixes.path(&case.record.conversation_id, case.record.turn)?.forfeited)
    {
        let sums = by_cause.entry(cause).or_default();
        *sums = (sums.0 + 1, sums.1 + u64::from(tokens));
    }
    let forfeit = |(cause, (requests, tokens))| Forfeit {
        cause,
        requests,
        tokens,
        share_of_input: tokens as f64 / input,
    };
    by_cause.into_iter().map(forfeit).collect()
}
