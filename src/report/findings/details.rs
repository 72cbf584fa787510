//! Sentences on forfeited tokens, the cost of a token, routing, and the server's counters.

use crate::analysis::Cache;
use crate::analysis::cache::Basis;
use crate::base::text::counted;
use crate::prefix::Rewrite;
use crate::report::format::{figure, percent};
use crate::server::{Metric, Readings};

/// Gives a sentence for each cause of prompts that did not start with the turn before.
pub fn forfeits(cache: &Cache) -> Vec<String> {
    let mut sentences = Vec::new();
    for forfeit in &cache.forfeited {
        let cause = match forfeit.cause {
            Rewrite::Template => "the chat template rewrites earlier turns",
            Rewrite::DroppedReasoning => "reasoning is dropped from the history",
            Rewrite::RecordedAnswer => {
                "the history holds the dataset's answer and not the server's"
            }
        };
        let mut text = format!(
            "In {} {cause}, which forfeits {} that had been computed, or {} of the input \
             (modelled).",
            counted(forfeit.requests, "request"),
            counted(forfeit.tokens, "token"),
            percent(forfeit.share_of_input)
        );
        if forfeit.cause == Rewrite::DroppedReasoning {
            text += " --keep-reasoning sends it back, if the template takes it.";
        }
        sentences.push(text);
    }
    sentences
}

/// Says what cached and uncached tokens add to TTFT.
pub fn token_cost(cache: &Cache) -> Option<String> {
    let Some(uncached) = cache.cost.uncached_ms_per_1k_tokens else {
        // The fit is blamed only if it had both hits and TTFTs to go by.
        let has_ttft = cache.by_turn.first().is_some_and(|group| group.ttft_p50_ms.is_some());
        if cache.hit_rate.is_none() || !has_ttft {
            return None;
        }
        return Some(String::from(
            "The cost of a token is unknown: TTFT did not follow the token counts closely enough. \
             Try more requests, or a lower -p.",
        ));
    };
    let cached = match cache.cost.cached_ms_per_1k_tokens {
        Some(ms) => format!("{} ms", figure(ms)),
        None => "an unknown time".into(),
    };
    let hits = if cache.tiers.len() > 1 { "from the first tier" } else { "cached ones" };
    Some(format!(
        "1,000 uncached tokens add {} ms to TTFT, and 1,000 {hits} {cached} (modelled).",
        figure(uncached)
    ))
}

/// Gives a sentence for each tier below the first, with what a hit there costs beside a miss.
pub fn lower_tiers(cache: &Cache) -> Vec<String> {
    let mut sentences = Vec::new();
    for tier in cache.tiers.iter().skip(1) {
        let Some(share) = tier.share_of_hits else { continue };
        let is_measured = tier.basis["share_of_hits"] == Basis::Measured;
        let basis = if is_measured { "measured" } else { "modelled" };
        let mut text =
            format!("{} of the hits came from the {} tier ({basis}).", percent(share), tier.name);
        if let Some(reload_ms) = tier.reload_ms_per_1k_tokens
            && let Some(compute_ms) = cache.cost.uncached_ms_per_1k_tokens
        {
            text += &format!(
                " Reloading 1,000 tokens takes {} ms, and computing them {} ms (modelled).",
                figure(reload_ms),
                figure(compute_ms)
            );
        }
        sentences.push(text);
    }
    sentences
}

pub fn routing(cache: &Cache) -> Option<String> {
    let routing = cache.routing.as_ref()?;
    let mut text = format!(
        "Of {}, the busiest took {:.2} times the mean",
        counted(routing.replicas.len(), "replica"),
        routing.imbalance
    );
    if let Some(share) = routing.stickiness {
        text += &format!(", and {} of later turns stayed on their replica", percent(share));
    }
    text += " (measured).";
    if let Some(rate) = routing.hit_rate_after_stay {
        text += &format!(" After a stay, {} hit.", percent(rate));
    }
    if let Some(rate) = routing.hit_rate_after_move {
        text += &format!(" After a move, {} hit.", percent(rate));
    }
    Some(text)
}

pub fn counters(cache: &Cache) -> Option<String> {
    let counters = cache.counters.as_ref()?;
    let mut parts = Vec::new();
    if let Some(rate) = counters.hit_rate {
        parts.push(format!("a hit rate of {} with any warm-up", percent(rate)));
    }
    if let Some(tokens) = positive_count(&counters.increase, Metric::LmcacheHitTokens) {
        parts.push(format!("{} from LMCache", counted(tokens, "token")));
    }
    if let Some(bytes) = positive_count(&counters.increase, Metric::OnboardBytes) {
        parts.push(format!("{} reloaded", counted(bytes, "byte")));
    }
    if let Some(tokens) = positive_count(&counters.increase, Metric::TransferredTokens) {
        parts.push(format!("{} passed from prefill to decode workers", counted(tokens, "token")));
    }
    if let Some(&share) = counters.peak.get(&Metric::KvUsage) {
        parts.push(format!("KV usage up to {}", percent(share)));
    }
    if let Some(requests) = positive_count(&counters.peak, Metric::Waiting) {
        parts.push(format!("up to {} waiting", counted(requests, "request")));
    }
    if let Some(preemptions) = positive_count(&counters.increase, Metric::Preemptions) {
        parts.push(counted(preemptions, "preemption"));
    }
    if parts.is_empty() {
        return None;
    }

    let agreement = match counters.agrees_with_usage {
        Some(true) => " They agree with its replies.",
        Some(false) => " They do not agree with its replies.",
        None if counters.is_jumbled => {
            " They fell, as if the page showed several servers in turn, so they give no \
             totals. Name each replica's own page with --metrics-url."
        }
        None if counters.is_partial => " They were read for only a part of the run.",
        None => "",
    };
    Some(format!("The server's counters show {} (measured).{agreement}", parts.join(", ")))
}

fn positive_count(readings: &Readings, metric: Metric) -> Option<u64> {
    let count = *readings.get(&metric)?;
    if count > 0.0 { Some(count as u64) } else { None }
}
