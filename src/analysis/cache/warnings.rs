//! The warnings that follow from the cache audit.

use super::counters::CounterCheck;
use super::request::{AuditedRequest, AuditedRequests};
use super::summary::Cache;
use super::tiers::TierSource;
use super::visit::MOST_REPLICAS;
use crate::base::text::{counted, grouped, name_of};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Fields, Run};

/// The advice for a cache that was warm before the run.
pub const START_COLD: &str =
    "Use --cache-isolation run or --reset-cache, or restart the server between runs.";

/// `prewarmed` is the number of requests, in either phase, whose verdict is `Prewarmed`.
pub fn find(
    run: &Run,
    cache: &Cache,
    requests: &AuditedRequests,
    prewarmed: usize,
) -> Vec<Warning> {
    let warnings = [
        cache_warm(prewarmed),
        counters_disagree(cache),
        replicas_unknown(run, cache),
        reset_ineffective(cache, requests),
    ];
    warnings.into_iter().flatten().collect()
}

fn cache_warm(prewarmed: usize) -> Option<Warning> {
    if prewarmed == 0 {
        return None;
    }
    let message = format!(
        "{} hit more than this run had ever sent, so the cache was warm beforehand, which \
         flatters TTFT and the hit rate. {START_COLD}",
        counted(prewarmed, "request")
    );
    Some(Warning::new(WarningCode::CacheWarm, message))
}

fn counters_disagree(cache: &Cache) -> Option<Warning> {
    let CounterCheck { metric, increase, usage_total, .. } =
        cache.counters.as_ref()?.disagreement?;
    let advice = if increase > usage_total {
        "Other clients may have used the server, and its cache, during the run."
    } else {
        "If there are several replicas, name the page of each with --metrics-url."
    };
    let message = format!(
        "The server's counters show {} {}, and its replies add up to {}. {advice}",
        grouped(increase as u64),
        name_of(&metric).replace('_', " "),
        grouped(usage_total as u64)
    );
    Some(Warning::new(WarningCode::CountersDisagree, message))
}

fn replicas_unknown(run: &Run, cache: &Cache) -> Option<Warning> {
    let header = run.info.settings.replica_header.as_ref()?;
    let has_successes = !cache.by_turn.is_empty();
    if cache.routing.is_some() || !has_successes {
        return None;
    }
    let problem = if run.records.iter().any(|record| record.replica().is_some()) {
        format!("had over {} values", grouped(MOST_REPLICAS as u64))
    } else {
        "was in no reply".into()
    };
    let message = format!(
        "The header {header} {problem}, so there are no figures by replica. --debug shows the \
         headers of a reply."
    );
    Some(Warning::new(WarningCode::ReplicasUnknown, message))
}

/// If the reset worked, then hits on tokens from before it must have come from another tier.
fn reset_ineffective(cache: &Cache, requests: &AuditedRequests) -> Option<Warning> {
    let survived: u64 = requests.iter().map(hits_from_before_reset).map(u64::from).sum();
    let all_hits: u64 = requests.iter().filter_map(|request| request.cached()).map(u64::from).sum();
    let reloaded = (1.0 - cache.tiers.first()?.share_of_hits?) * all_hits as f64;
    if survived as f64 <= 2.0 * reloaded + 0.01 * all_hits as f64 {
        return None;
    }
    let (code, problem) = match cache.tiers_from {
        Some(TierSource::Usage | TierSource::Counters) => {
            (WarningCode::ResetIneffective, "the server says that they came from the GPU")
        }
        _ => (WarningCode::ResetUnverified, "nothing shows that they came from another tier"),
    };
    let message = format!(
        "{} from before --reset-after-warmup hit, and {problem}. Check that the reset reaches \
         every replica.",
        counted(survived, "token")
    );
    Some(Warning::new(code, message))
}

/// The number of a request's cached tokens that the reset should have removed from the GPU.
fn hits_from_before_reset(request: AuditedRequest) -> u32 {
    let Some((cached, ideal_hit)) = request.cached_and_ideal() else {
        return 0;
    };
    if !ideal_hit.stretches.iter().any(|stretch| stretch.is_flushed) {
        return 0;
    }
    let used_since_reset = ideal_hit.held_within(u64::MAX).saturating_add(ideal_hit.tolerance);
    cached.min(ideal_hit.on_replica).saturating_sub(used_since_reset)
}
