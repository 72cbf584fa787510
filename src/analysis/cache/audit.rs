//! Runs the steps of the cache audit in order, and assembles their results.

use super::admission::{self, Explanation};
use super::capacity::Capacity;
use super::counters::ServerCounters;
use super::curve::Curve;
use super::hit_rate::{hit_rate, ideal_hit_rate};
use super::method::{self, AuditMethod};
use super::replicas::Routing;
use super::request::AuditedRequest;
use super::summary::Cache;
use super::tiers::TierEvidence;
use super::{groups, next_run, warnings};
use crate::records::{Record, Run, Verdict};

/// The values of one record's audit fields.
pub struct RecordAudit {
    /// The record's position in the run.
    index: usize,
    ideal_cached_tokens: u32,
    reuse_distance_tokens: Option<u64>,
    verdict: Verdict,
}

impl RecordAudit {
    /// Fills in the audit fields of its record. `records` are those of the run that was audited.
    pub fn write_to(self, records: &mut [Record]) {
        let record = &mut records[self.index];
        record.ideal_cached_tokens = Some(self.ideal_cached_tokens);
        record.reuse_distance_tokens = self.reuse_distance_tokens;
        record.cache_verdict = Some(self.verdict);
    }
}

impl Cache {
    /// The audit of no requests, in which every figure is unknown.
    pub fn unknown() -> Self {
        let (cache, _) = audit(&Run::default());
        cache
    }
}

/// Audits the run as a whole, and each record whose prompt is known.
pub fn audit(run: &Run) -> (Cache, Vec<RecordAudit>) {
    let explanation = admission::explain(run, block_size(run));
    let mut cache = describe(run, &explanation);
    let record_audits = judge_requests(&explanation, &mut cache);
    cache.basis = cache.bases();
    let prewarmed =
        record_audits.iter().filter(|audit| audit.verdict == Verdict::Prewarmed).count();
    cache.warnings = warnings::find(run, &cache, &explanation.requests, prewarmed);
    (cache, record_audits)
}

fn block_size(run: &Run) -> u32 {
    let stated = run.info.settings.cache_block_size.or(run.info.server.cache.block_size);
    stated.unwrap_or(1).max(1)
}

/// Gives each request its verdict, and adds those of the measured successes to the cache's totals.
fn judge_requests(explanation: &Explanation, cache: &mut Cache) -> Vec<RecordAudit> {
    let mut record_audits = Vec::new();
    for request in &explanation.requests {
        let Some(ideal_hit) = &request.ideal_hit else { continue };
        let Some((verdict, missed)) = explanation.judge.judge(request) else { continue };
        record_audits.push(RecordAudit {
            index: request.index,
            ideal_cached_tokens: ideal_hit.tokens,
            reuse_distance_tokens: ideal_hit.distance(),
            verdict,
        });
        if request.is_measured_success() {
            *cache.verdicts.entry(verdict).or_default() += 1;
            if request.cached.is_some() {
                cache.missed_tokens = Some(missed.plus(cache.missed_tokens.unwrap_or_default()));
            }
        }
    }
    record_audits
}

/// Works out every figure that does not depend on the requests' verdicts.
fn describe(run: &Run, explanation: &Explanation) -> Cache {
    let requests = &explanation.requests;
    let capacity = explanation.judge.capacity;
    let bytes_per_token = run.info.cache.bytes_per_token;
    let measured: Vec<&AuditedRequest> =
        requests.iter().filter(|request| request.is_measured_success()).collect();

    // The counters of a partial run include requests that are not among its records.
    let counters = if run.is_partial { None } else { ServerCounters::of(&run.scrapes, requests) };
    let tier_evidence = TierEvidence {
        requests,
        measured: &measured,
        exemptions: explanation.judge.exemptions,
        capacity,
        offload_share: counters.as_ref().and_then(ServerCounters::offload_share),
        bytes_per_token,
    };
    let tiers = tier_evidence.tiers();
    let tier_capacities: Vec<u64> =
        tiers.list.iter().filter_map(|tier| tier.capacity.capacity_tokens).collect();
    let suggested = suggest_open_conversations(run, requests, &capacity);

    let mut cache = Cache {
        hit_rate: hit_rate(&measured),
        ideal_hit_rate: ideal_hit_rate(&measured),
        capacity: capacity.sized(bytes_per_token),
        follows_reuse_distance: follows_reuse_distance(&capacity),
        suggested_max_active_conversations: suggested,
        suggested_flags: suggested.map(|open| next_run::flags(open, run)),
        by_turn: groups::by_turn(&measured),
        by_reuse_distance: groups::by_distance(&measured, &tier_capacities),
        cost: tiers.cost,
        tiers: tiers.list,
        tiers_from: tiers.source,
        routing: Routing::of(requests),
        counters,
        ..Cache::default()
    };
    if let Some(curve) = Curve::of(&measured) {
        cache.enough = curve.enough();
        cache.curve = curve.points(capacity.capacity_tokens, &run.info.settings.cache_sizes);
    }
    if let Some(prefixes) = run.whole_prefixes() {
        cache.forfeited = method::forfeits(prefixes, &measured);
        cache.audit = Some(AuditMethod::of(run, prefixes, explanation, block_size(run)));
    }
    cache
}

/// Whether one size explains the hits and misses, or None if the run shows nothing either way.
fn follows_reuse_distance(capacity: &Capacity) -> Option<bool> {
    if capacity.is_erratic {
        return Some(false);
    }
    let is_bounded =
        capacity.capacity_min_tokens.is_some() || capacity.capacity_max_tokens.is_some();
    if is_bounded { Some(true) } else { None }
}

/// The `-k` to try next. Only a closed loop that has a `-k` gets a suggestion.
fn suggest_open_conversations(
    run: &Run,
    requests: &[AuditedRequest],
    capacity: &Capacity,
) -> Option<u64> {
    if run.info.offered.is_some() {
        return None;
    }
    let open = run.info.settings.max_active_conversations?;
    let stated_capacity = run.info.server.cache.capacity_tokens;
    let suggested = next_run::open_conversations(requests, capacity, stated_capacity, open)?;
    Some(suggested.max(next_run::machines(run)))
}
