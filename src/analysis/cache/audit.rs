//! Runs the steps of the cache audit in order, and assembles their results.

use super::account::TokenAccount;
use super::counters::ServerCounters;
use super::curve::Curve;
use super::granularity::Granularity;
use super::hit_rate::{hit_rate, ideal_hit_rate};
use super::method::{self, AuditMethod, ModelSummary};
use super::models::{self, FittedModel, Lookups};
use super::replicas::{self, Routing};
use super::request::AuditedRequests;
use super::summary::Cache;
use super::tiers::TierEvidence;
use super::verdict::Judge;
use super::visit::AdmissionClue;
use super::{groups, next_run, warnings};
use crate::records::{CacheFields, Fields, Run, RunInfo, Verdict};

impl Cache {
    /// The audit of no requests, in which every figure is unknown.
    pub fn unknown() -> Self {
        let (cache, _) = audit(&Run::default());
        cache
    }
}

/// Audits the run as a whole, and gives each record's fields, which are empty if its prompt is
/// unknown. Without a tree there are none, so that the records keep those of an earlier audit.
pub fn audit(run: &Run) -> (Cache, Option<CacheFields>) {
    let granularity = Granularity::of(run);
    audit_explained(run, granularity, &explain(run, granularity))
}

pub(super) fn audit_explained(
    run: &Run,
    granularity: Granularity,
    Explanation { requests, model }: &Explanation,
) -> (Cache, Option<CacheFields>) {
    let replica_models = replicas::fit_each(run, requests, granularity);
    let model = if replicas::differ_in_size(&replica_models) { None } else { model.as_ref() };
    let mut cache = describe(run, requests, granularity, model);
    cache.routing = Routing::of(requests, &replica_models);

    let opening_tokens = run.prefixes.as_ref().map_or(0, |prefixes| prefixes.opening_tokens);
    let models = model.into_iter().chain(replica_models.values()).collect();
    let judge = Judge { models, granularity, opening_tokens };
    let fields = judge_requests(requests, &judge, &mut cache);
    cache.basis = cache.bases();
    let prewarmed = fields.count(Verdict::Prewarmed);
    cache.warnings = warnings::find(run, &cache, requests, prewarmed);
    (cache, run.whole_prefixes().and(Some(fields)))
}

/// The requests as they met the cache, and the model that suits them best.
pub(super) struct Explanation<'a> {
    pub requests: AuditedRequests<'a>,
    pub model: Option<FittedModel>,
}

/// Where the server gives queue times, they are used if they reproduce more than first tokens do.
pub(super) fn explain(run: &Run, granularity: Granularity) -> Explanation<'_> {
    let going_by = |clue| {
        let requests = AuditedRequests::of(run, granularity, clue);
        let lookups = Lookups::of(run, &requests, granularity, &|request| request.cached());
        let model =
            lookups.map(|lookups| models::choose(&lookups, run.info.server.eviction_unit()));
        Explanation { requests, model }
    };
    let unexplained = |explanation: &Explanation| {
        explanation.model.as_ref().map_or(0, |model| model.fit.unexplained)
    };
    let by_first_token = going_by(AdmissionClue::FirstToken);
    let has_queue_times = run.records.iter().any(|record| record.server_queue_ms().is_some());
    if !has_queue_times || unexplained(&by_first_token) == 0 {
        return by_first_token;
    }
    let by_queue_time = going_by(AdmissionClue::QueueTime);
    if unexplained(&by_queue_time) < unexplained(&by_first_token) {
        by_queue_time
    } else {
        by_first_token
    }
}

/// Gives each request its verdict, and adds those of the measured successes to the cache's totals.
fn judge_requests(requests: &AuditedRequests, judge: &Judge, cache: &mut Cache) -> CacheFields {
    let mut fields = CacheFields::new(requests.records.len());
    for request in requests.iter() {
        let judged = judge.judge(request);
        if request.is_measured_success()
            && let Some(account) = &mut cache.token_account
        {
            account.add(request, judged.map(|(_, missed)| missed).unwrap_or_default());
        }
        let (Some(ideal_hit), Some((verdict, missed))) = (request.ideal_hit(), judged) else {
            continue;
        };
        fields.set(request.index(), ideal_hit.tokens, ideal_hit.distance(), verdict);
        if request.is_measured_success() {
            *cache.verdicts.entry(verdict).or_default() += 1;
            if request.cached().is_some() {
                cache.missed_tokens = Some(missed.plus(cache.missed_tokens.unwrap_or_default()));
            }
        }
    }
    fields
}

/// Works out every figure that does not depend on the requests' verdicts.
fn describe(
    run: &Run,
    requests: &AuditedRequests,
    granularity: Granularity,
    model: Option<&FittedModel>,
) -> Cache {
    let capacity = model.map(|model| model.capacity).unwrap_or_default();
    let bytes_per_token = run.info.cache.bytes_per_token;

    // The counters of a partial run include requests that are not among its records.
    let counters = if run.is_partial { None } else { ServerCounters::of(run, requests) };
    let tier_evidence = TierEvidence {
        run,
        requests,
        granularity,
        capacity,
        chunks: model.and_then(FittedModel::trusted_chunks),
        offload_share: counters.as_ref().and_then(ServerCounters::offload_share),
    };
    let tiers = tier_evidence.tiers();
    let tier_capacities: Vec<u64> =
        tiers.list.iter().filter_map(|tier| tier.capacity.capacity_tokens).collect();
    let next_run = next_run::suggest(run, requests, &capacity);

    let mut cache = Cache {
        hit_rate: hit_rate(requests.measured_successes()),
        ideal_hit_rate: ideal_hit_rate(requests.measured_successes()),
        capacity: capacity.sized(bytes_per_token),
        stated_capacity_tokens: run.info.server.cache.capacity_tokens,
        explained_share: model.map(|model| model.fit.explained_share()),
        model: model.filter(|model| model.fit.is_trusted).map(ModelSummary::of),
        follows_reuse_distance: model.and_then(follows_reuse_distance),
        suggested_max_active_conversations: next_run.as_ref().map(|next| next.open_conversations),
        suggested_flags: next_run.map(|next| next.flags),
        by_turn: groups::by_turn(requests),
        by_reuse_distance: groups::by_distance(requests, &tier_capacities),
        cost: tiers.cost,
        tiers: tiers.list,
        tiers_from: tiers.source,
        counters,
        ..Cache::default()
    };
    if let Some(curve) = Curve::of(requests) {
        cache.enough = curve.enough();
        cache.curve = curve.points(capacity.capacity_tokens, &run.info.settings.cache_sizes);
    }
    if let Some(prefixes) = run.whole_prefixes() {
        cache.token_account = Some(TokenAccount::new(prefixes.counts_resent));
        cache.can_be_diagnosed = can_be_diagnosed(run);
        cache.forfeited = method::forfeits(requests);
        cache.audit = Some(AuditMethod::of(run, prefixes, requests, granularity));
    }
    cache
}

fn can_be_diagnosed(run: &Run) -> bool {
    let RunInfo { input, settings, .. } = &run.info;
    let is_kept_apart =
        matches!(settings.cache_isolation.as_deref(), Some("conversation" | "request"));
    input.has_own_text && !is_kept_apart
}

/// Whether one size explains the hits and misses, or None if the run shows nothing either way.
fn follows_reuse_distance(model: &FittedModel) -> Option<bool> {
    if !model.fit.is_trusted {
        return Some(false);
    }
    if model.min().is_some() || model.max().is_some() { Some(true) } else { None }
}
