//! Sentences on how large the cache is, and how large it needs to be.

use super::hits::WORTH_CACHING;
use crate::analysis::Cache;
use crate::analysis::cache::{Capacity, ModelKind, ModelSummary};
use crate::base::text::{counted, grouped};
use crate::records::Verdict;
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
    Some(format!("{} tokens", range_text(min, max)?))
}

fn range_text(min: Option<String>, max: Option<String>) -> Option<String> {
    match (min, max) {
        (Some(min), Some(max)) => Some(format!("between {min} and {max}")),
        (Some(min), None) => Some(format!("at least {min}")),
        (None, Some(max)) => Some(format!("at most {max}")),
        (None, None) => None,
    }
}

/// Says what the run shows of the capacity, and how to learn more.
pub fn estimated_capacity(cache: &Cache) -> Option<String> {
    if cache.routing.as_ref().is_some_and(|routing| routing.sizes_differ) {
        return Some("The replicas' caches differ in size, and their table gives each.".into());
    }
    let mut sentences = Vec::new();
    match &cache.model {
        Some(model) if model.kind == ModelKind::Slots => sentences.extend(slots(model)),
        Some(model) if model.kind == ModelKind::Expiry => sentences.extend(expiry(model)),
        Some(_) => sentences.extend(size_in_tokens(cache)),
        None => sentences.extend(unexplained(cache)),
    }
    if sentences.is_empty() {
        return None;
    }
    if let Some(stated) = cache.stated_capacity_tokens {
        let tier = if cache.tiers.len() > 1 { " for the GPU" } else { "" };
        sentences.push(format!("The server states {} tokens{tier}.", grouped(stated)));
    }
    if let Some(flags) = &cache.suggested_flags {
        sentences.push(format!("To measure the size, try {flags}."));
    }
    Some(sentences.join(" "))
}

fn size_in_tokens(cache: &Cache) -> Option<String> {
    let capacity = &cache.capacity;
    let size = capacity_text(capacity)?;
    let has_replicas = cache.routing.as_ref().is_some_and(|routing| routing.replicas.len() > 1);
    let subject = match (has_replicas, cache.tiers.len() > 1) {
        (true, true) => "With all its tiers, each replica's cache",
        (true, false) => "Each replica's cache",
        (false, true) => "With all its tiers, the cache",
        (false, false) => "The cache",
    };
    let mut text = match *capacity {
        Capacity {
            capacity_tokens: Some(_),
            capacity_min_tokens: Some(min),
            capacity_max_tokens: Some(max),
            ..
        } => format!(
            "{subject} behaves like {size} (modelled; {} to {}).",
            rounded_down(min),
            rounded_up(max)
        ),
        _ => format!("{subject} holds {size} (modelled)."),
    };
    if capacity.capacity_gb.is_some() {
        text += " The GB are for one copy, and tensor parallelism may keep several.";
    }
    if let Some(count) = unnamed_replicas(cache) {
        text += &format!(" That treats {count} replicas as one cache.");
    }
    Some(text)
}

fn slots(model: &ModelSummary) -> Option<String> {
    let conversations = |count| counted(count, "conversation");
    let held = match (model.min_conversations, model.max_conversations) {
        (Some(min), Some(max)) if min == max => conversations(max),
        (min, None) => range_text(min.map(conversations), None)?,
        (min, Some(max)) => range_text(min.map(grouped), Some(conversations(max)))?,
    };
    Some(format!("The cache holds {held}, one in each slot (modelled)."))
}

fn expiry(model: &ModelSummary) -> Option<String> {
    let seconds = range_text(model.min_expiry_sec.map(figure), model.max_expiry_sec.map(figure))?;
    Some(format!("The cache keeps an unused prefix for {seconds} seconds (modelled)."))
}

/// Says that no model is to be believed, and names the likeliest reason.
fn unexplained(cache: &Cache) -> Option<String> {
    let share = cache.explained_share?;
    let policy = cache.audit.as_ref().and_then(|audit| audit.eviction_policy.as_deref());
    let advice = if cache.hit_rate == Some(0.0) {
        "Nothing hit, so there may be no cache.".to_owned()
    } else if let Some(count) = unnamed_replicas(cache) {
        format!(
            "The server has {count} replicas, and its replies do not say which one answered. Pass \
             --replica-header if a header names it, or run against one replica."
        )
    } else if let Some(policy) = policy.filter(|&policy| policy != "lru") {
        format!("The server evicts by the policy `{policy}`, and the models assume `lru`.")
    } else if cache.verdicts.contains_key(&Verdict::Prewarmed) {
        "The cache was warm beforehand. Try --cache-isolation run.".to_owned()
    } else if cache.routing.is_none() {
        "Behind a router, pass --replica-header. Otherwise check that no other client uses the \
         server, and try a lower -p."
            .to_owned()
    } else {
        "Check that no other client uses the server, and try a lower -p.".to_owned()
    };
    Some(format!(
        "The capacity is unknown: no model of a cache explains both the hits and the misses, and \
         the best reproduces {} of requests. {advice}",
        percent(share)
    ))
}

/// The number of replicas that the counters show, if the replies name none.
fn unnamed_replicas(cache: &Cache) -> Option<usize> {
    let count = cache.counters.as_ref()?.replicas.len();
    if count > 1 && cache.routing.is_none() { Some(count) } else { None }
}

/// Says what capacity would reach nearly all of the ideal hit rate.
pub fn sufficient_capacity(cache: &Cache) -> Option<String> {
    let enough = cache.enough?;
    // The curve is that of one pool of blocks, and says nothing of a cache that is not like one.
    let is_unlike_pool = match &cache.model {
        Some(model) => !model.kind.follows_curve(),
        None => cache.explained_share.is_some() || cache.hit_rate == Some(0.0),
    };
    if enough.hit_rate <= WORTH_CACHING || is_unlike_pool {
        return None;
    }
    let Capacity { capacity_tokens, capacity_min_tokens, capacity_max_tokens, .. } = cache.capacity;
    // A size that was found is known only within its bounds, so one inside them is no larger.
    let held = if capacity_tokens.is_some() { capacity_max_tokens } else { capacity_min_tokens };
    let size = grouped(enough.capacity_tokens);
    let rate = percent(enough.hit_rate);
    if held.or(capacity_tokens) >= Some(enough.capacity_tokens) {
        return Some(format!(
            "The cache is large enough for this load: {size} tokens would still reach {rate} \
             (modelled)."
        ));
    }
    Some(format!(
        "A cache of {size} tokens would reach {rate} (modelled), and a larger one little more."
    ))
}
