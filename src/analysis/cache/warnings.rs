//! The warnings that follow from the cache audit.

use super::Cache;
use super::case::Case;
use super::replicas::MOST_REPLICAS;
use super::tiers::TierSource;
use crate::base::text::{counted, grouped, name_of};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Run, Verdict};

pub const START_COLD: &str =
    "Use --cache-isolation run or --reset-cache, or restart the server between runs.";

pub fn find(
    run: &Run,
    cache: &Cache,
    cases: &[Case],
    verdicts: &[Option<Verdict>],
) -> Vec<Warning> {
    let prewarmed = verdicts.iter().filter(|verdict| **verdict == Some(Verdict::Prewarmed)).count();
    let warm = (prewarmed > 0).then(|| {
        let message = format!(
            "{} hit more than this run had ever sent, so the cache was warm beforehand, which \
             flatters TTFT and the hit rate. {START_COLD}",
            counted(prewarmed, "request")
        );
        Warning::new(WarningCode::CacheWarm, message)
    });
    [warm, counters_disagree(cache), replicas_unknown(run, cache), reset_ineffective(cache, cases)]
        .into_iter()
        .flatten()
        .collect()
}

fn counters_disagree(cache: &Cache) -> Option<Warning> {
    let counters = cache.counters.as_ref()?;
    let (metric, usage) = counters.disagreement?;
    let counted = counters.increase[&metric];
    let advice = match counted > usage {
        true => "Other clients may have used the server, and its cache, during the run.",
        false => "If there are several replicas, name the page of each with --metrics-url.",
    };
    let message = format!(
        "The server's counters show {} {}, and its replies add up to {}. {advice}",
        grouped(counted as u64),
        name_of(&metric).replace('_', " "),
        grouped(usage as u64)
    );
    Some(Warning::new(WarningCode::CountersDisagree, message))
}

fn replicas_unknown(run: &Run, cache: &Cache) -> Option<Warning> {
    let header = run.info.settings.replica_header.as_ref()?;
    let problem = match run.records.iter().any(|record| record.replica.is_some()) {
        true => format!("had over {} values", grouped(MOST_REPLICAS as u64)),
        false => "was in no reply".into(),
    };
    let message = format!(
        "The header {header} {problem}, so there are no figures by replica. --debug shows the \
         headers of a reply."
    );
    (cache.routing.is_none() && !cache.by_turn.is_empty())
        .then(|| Warning::new(WarningCode::ReplicasUnknown, message))
}

/// Hits on what the reset should have removed must have come from another tier.
fn reset_ineffective(cache: &Cache, cases: &[Case]) -> Option<Warning> {
    let flushed_hits = |case: &Case| {
        let (cached, chance) = case.judged()?;
        chance.stretches.iter().find(|stretch| stretch.is_flushed)?;
        Some(u64::from(
            cached
                .min(chance.on_replica)
                .saturating_sub(chance.held_within(u64::MAX).saturating_add(chance.tolerance)),
        ))
    };
    let survived: u64 = cases.iter().filter_map(flushed_hits).sum();
    let all: u64 = cases.iter().filter_map(|case| case.cached).map(u64::from).sum();
    let reloaded = (1.0 - cache.tiers.first()?.share_of_hits?) * all as f64;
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
    (survived as f64 > 2.0 * reloaded + 0.01 * all as f64).then(|| Warning::new(code, message))
}
