//! Sentences on how large the cache is, and how large it needs to be.

use super::hits::WORTH_CACHING;
use crate::analysis::Cache;
use crate::analysis::cache::Capacity;
use crate::base::text::grouped;
use crate::report::format::{figure, percent, rounded, rounded_down, rounded_up};

/// Words a capacity as `410,000 tokens`, `at least 12,000 tokens`, and so on. Returns `None` if
/// nothing is known of it.
pub fn capacity_text(capacity: &Capacity) -> Option<String> {
    if let Some(estimate) = capacity.capacity_tokens {
        let mut text = format!("{} tokens", rounded(estimate));
        if let Some(gigabytes) = capacity.capacity_gb {
            text += &format!(" or {} GB", figure(gigabytes));
        }
        return Some(text);
    }
    let min = capacity.capacity_min_tokens.map(rounded_down);
    let max = capacity.capacity_max_tokens.map(rounded_up);
    match (min, max) {
        (Some(min), Some(max)) => Some(format!("between {min} and {max} tokens")),
        (Some(min), None) => Some(format!("at least {min} tokens")),
        (None, Some(max)) => Some(format!("at most {max} tokens")),
        (None, None) => None,
    }
}

/// Says what the run shows of the capacity, and how to learn more.
pub fn estimated_capacity(cache: &Cache) -> Option<String> {
    if cache.follows_reuse_distance == Some(false) {
        let advice = if cache.routing.is_none() {
            "Behind a router, pass --replica-header. Behind a queue, lower the load."
        } else {
            "Try a lower load."
        };
        return Some(format!(
            "The capacity is unknown: hits do not follow reuse distance, as they would in one LRU \
             cache. {advice}"
        ));
    }

    let capacity = &cache.capacity;
    let size = capacity_text(capacity)?;
    let has_replicas = cache.routing.as_ref().is_some_and(|routing| routing.replicas.len() > 1);
    let subject = if has_replicas { "Each replica's cache" } else { "The cache" };
    if capacity.capacity_tokens.is_some()
        && let Some(min) = capacity.capacity_min_tokens
        && let Some(max) = capacity.capacity_max_tokens
    {
        return Some(format!(
            "{subject} behaves like {size} (modelled; {} to {}).",
            rounded_down(min),
            rounded_up(max)
        ));
    }

    let mut text =
        format!("{subject} holds {size} (modelled); this run did not straddle its capacity.");
    if let Some(flags) = &cache.suggested_flags {
        text += &format!(" To find it, try {flags}.");
    }
    // A request that goes to another replica misses as if it had been evicted.
    if cache.routing.is_none() && capacity.capacity_max_tokens.is_some() {
        text += " Behind a router, pass --replica-header.";
    }
    Some(text)
}

/// Says what capacity would reach nearly all of the ideal hit rate.
pub fn sufficient_capacity(cache: &Cache) -> Option<String> {
    let enough = cache.enough?;
    if enough.hit_rate <= WORTH_CACHING {
        return None;
    }
    let known_capacity = cache.capacity.capacity_tokens.or(cache.capacity.capacity_min_tokens);
    let has_enough = known_capacity.is_some_and(|tokens| tokens >= enough.capacity_tokens);
    let verb = if has_enough { "would still reach" } else { "would reach" };
    Some(format!(
        "A cache of {} tokens {verb} {} (modelled).",
        grouped(enough.capacity_tokens),
        percent(enough.hit_rate)
    ))
}
