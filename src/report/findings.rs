//! The cache audit in plain sentences.

use super::format::{figure, percent, rounded, rounded_down, rounded_up};
use crate::analysis::Cache;
use crate::analysis::cache::{Capacity, TierSource};
use crate::base::text::{counted, grouped};
use crate::prefix::{Rewrite, TemplateSource};
use crate::records::Verdict;
use crate::server::Metric;

/// Less than this share of the input is not worth a sentence.
const NOTABLE: f64 = 0.0005;
/// A lower ideal is no more than the chat template's opening.
const WORTH_CACHING: f64 = 0.03;

/// What most readers come for: could and did, why not, and the size.
pub fn main_findings(cache: &Cache) -> Vec<String> {
    let never_hit = cache.hit_rate == Some(0.0) && cache.ideal_hit_rate > Some(WORTH_CACHING);
    let check =
        never_hit.then(|| "Nothing hit at all: check that the server's prefix cache is on.".into());
    [Some(hits(cache)), check.or(misses(cache)).or(surplus(cache)), capacity(cache), remedy(cache)]
        .into_iter()
        .flatten()
        .collect()
}

pub fn further_findings(cache: &Cache) -> Vec<String> {
    let others = [cost(cache), routing(cache), counters(cache)].into_iter().flatten();
    forfeits(cache).chain(others).chain(method(cache)).collect()
}

fn hits(cache: &Cache) -> String {
    let roughly =
        if cache.audit.as_ref().is_some_and(|audit| audit.approximate) { "About " } else { "" };
    let counted = cache.counters.as_ref().and_then(|counters| counters.hit_rate);
    let did = match (cache.hit_rate, counted) {
        (Some(rate), _) => format!("{} did (measured)", percent(rate)),
        (None, Some(rate)) => format!("{} did by the server's counters (measured)", percent(rate)),
        (None, None) => "how many did is unknown".into(),
    };
    match (cache.ideal_hit_rate, cache.hit_rate.or(counted)) {
        (Some(ideal), _) => format!(
            "{roughly}{} of input tokens could have hit (modelled), and {did}.",
            percent(ideal)
        ),
        (None, Some(rate)) => format!(
            "{} of input tokens hit (measured). How many could have is unknown.",
            percent(rate)
        ),
        (None, None) => {
            "The hit rate is unknown: the server gave no usable count of cached tokens.".into()
        }
    }
}

fn misses(cache: &Cache) -> Option<String> {
    let missed = cache
        .missed_tokens
        .filter(|_| cache.ideal_hit_rate > cache.hit_rate.map(|rate| rate + NOTABLE))?;
    let may_have_moved = cache.follows_reuse_distance == Some(false) && cache.routing.is_none();
    let causes = [
        (
            missed.evicted,
            if may_have_moved { "was evicted, or on another replica" } else { "was evicted" },
        ),
        (missed.rounding, "was lost to the server's block size"),
        (missed.other_replica, "was on another replica"),
        (missed.answer_recomputed, "was answers, which the server computed again"),
        (missed.unknown, "missed for an unknown reason"),
    ];
    let total: u64 = causes.iter().map(|(tokens, _)| tokens).sum();
    let mut causes =
        Vec::from(causes.map(|(tokens, cause)| (tokens as f64 / total.max(1) as f64, cause)));
    causes.retain(|(share, _)| *share >= 0.005);
    causes.sort_by(|a, b| b.0.total_cmp(&a.0));
    match &causes[..] {
        [] => None,
        [(_, only)] => Some(format!("The rest {only}.")),
        several => {
            let parts: Vec<String> = several
                .iter()
                .map(|(share, cause)| format!("{:.0}% {cause}", 100.0 * share))
                .collect();
            Some(format!("Of the rest, {}.", parts.join("; ")))
        }
    }
}

/// Why more hit than could have.
fn surplus(cache: &Cache) -> Option<String> {
    let is_notable = cache.hit_rate? > cache.ideal_hit_rate? + NOTABLE;
    let causes = [
        (Verdict::InFlight, "requests that were still in flight when these were sent"),
        (Verdict::Prewarmed, "what the server had cached before the run"),
    ];
    let found = causes.into_iter().filter(|(verdict, _)| cache.verdicts.contains_key(verdict));
    let found = Vec::from_iter(found.map(|(_, cause)| cause));
    (is_notable && !found.is_empty())
        .then(|| format!("The extra hits were on {}.", found.join(", and on ")))
}

/// `410,000 tokens`, `at least 12,000 tokens`, and so on. None if nothing is known.
pub fn size(capacity: &Capacity) -> Option<String> {
    let best = capacity.capacity_tokens.map(rounded);
    let min = capacity.capacity_min_tokens.map(rounded_down);
    let max = capacity.capacity_max_tokens.map(rounded_up);
    let gigabytes =
        capacity.capacity_gb.map_or(String::new(), |size| format!(" or {} GB", figure(size)));
    Some(match (best, min, max) {
        (Some(best), _, _) => format!("{best} tokens{gigabytes}"),
        (None, Some(min), Some(max)) => format!("between {min} and {max} tokens"),
        (None, Some(min), None) => format!("at least {min} tokens"),
        (None, None, max) => format!("at most {} tokens", max?),
    })
}

fn capacity(cache: &Cache) -> Option<String> {
    if cache.follows_reuse_distance == Some(false) {
        let advice = if cache.routing.is_none() {
            " Behind a router, pass --replica-header. Behind a queue, lower the load."
        } else {
            " Try a lower load."
        };
        return Some(format!(
            "The capacity is unknown: hits do not follow reuse distance, as they would in one LRU \
             cache.{advice}"
        ));
    }
    let Capacity { capacity_tokens, capacity_min_tokens, capacity_max_tokens, .. } = cache.capacity;
    let has_replicas = cache.routing.as_ref().is_some_and(|routing| routing.replicas.len() > 1);
    let (subject, size) =
        (if has_replicas { "Each replica's cache" } else { "The cache" }, size(&cache.capacity)?);
    if let Some((min, max)) = capacity_tokens.and(capacity_min_tokens.zip(capacity_max_tokens)) {
        return Some(format!(
            "{subject} behaves like {size} (modelled; {} to {}).",
            rounded_down(min),
            rounded_up(max)
        ));
    }
    let advice = (cache.suggested_flags.as_ref())
        .map_or(String::new(), |flags| format!(" To find it, try {flags}."));
    // A request that goes to another replica misses as if it had been evicted.
    let router = match cache.routing.is_none() && capacity_max_tokens.is_some() {
        true => " Behind a router, pass --replica-header.",
        false => "",
    };
    Some(format!(
        "{subject} holds {size} (modelled); this run did not straddle its capacity.{advice}{router}"
    ))
}

fn remedy(cache: &Cache) -> Option<String> {
    let enough = cache.enough.filter(|enough| enough.hit_rate > WORTH_CACHING)?;
    let is_ample = cache.capacity.capacity_tokens.or(cache.capacity.capacity_min_tokens)
        >= Some(enough.capacity_tokens);
    let verb = if is_ample { "would still reach" } else { "would reach" };
    Some(format!(
        "A cache of {} tokens {verb} {} (modelled).",
        grouped(enough.capacity_tokens),
        percent(enough.hit_rate)
    ))
}

pub fn forfeits(cache: &Cache) -> impl Iterator<Item = String> {
    cache.forfeited.iter().map(|forfeit| {
        let (cause, advice) = match forfeit.cause {
            Rewrite::Template => ("the chat template rewrites earlier turns", ""),
            Rewrite::DroppedReasoning => (
                "reasoning is dropped from the history",
                " --keep-reasoning sends it back, if the template takes it.",
            ),
            Rewrite::RecordedAnswer => {
                ("the history holds the dataset's answer and not the server's", "")
            }
        };
        format!(
            "In {} {cause}, which forfeits {} that had been computed, or {} of the input \
             (modelled).{advice}",
            counted(forfeit.requests, "request"),
            counted(forfeit.tokens, "token"),
            percent(forfeit.share_of_input)
        )
    })
}

fn cost(cache: &Cache) -> Option<String> {
    let Some(uncached) = cache.cost.uncached_ms_per_1k_tokens else {
        let why = "The cost of a token is unknown: TTFT did not follow the token counts closely \
                   enough. Try more requests, or a lower -p.";
        return cache.hit_rate.and(cache.by_turn.first()?.ttft_p50_ms).map(|_| why.into());
    };
    let cached = cache
        .cost
        .cached_ms_per_1k_tokens
        .map_or("an unknown time".into(), |ms| format!("{} ms", figure(ms)));
    Some(format!(
        "1,000 uncached tokens add {} ms to TTFT, and 1,000 cached ones {cached} (modelled).",
        figure(uncached)
    ))
}

fn routing(cache: &Cache) -> Option<String> {
    let routing = cache.routing.as_ref()?;
    let rate = |what: &str, rate: Option<f64>| {
        rate.map_or(String::new(), |rate| format!(" After a {what}, {} hit.", percent(rate)))
    };
    let stayed = routing.stickiness.map_or(String::new(), |share| {
        format!(", and {} of later turns stayed on their replica", percent(share))
    });
    Some(format!(
        "Of {}, the busiest took {:.2} times the mean{stayed} (measured).{}{}",
        counted(routing.replicas.len(), "replica"),
        routing.imbalance,
        rate("stay", routing.hit_rate_after_stay),
        rate("move", routing.hit_rate_after_move)
    ))
}

fn counters(cache: &Cache) -> Option<String> {
    let counters = cache.counters.as_ref()?;
    let total = |metric, noun| {
        Some(counted(*counters.increase.get(&metric).filter(|&&count| count > 0.0)? as u64, noun))
    };
    let parts = [
        counters.hit_rate.map(|rate| format!("a hit rate of {} with any warm-up", percent(rate))),
        total(Metric::LmcacheHitTokens, "token").map(|tokens| format!("{tokens} from LMCache")),
        total(Metric::OnboardBytes, "byte").map(|bytes| format!("{bytes} reloaded")),
        counters
            .peak
            .get(&Metric::KvUsage)
            .map(|&share| format!("KV usage up to {}", percent(share))),
        counters
            .peak
            .get(&Metric::Waiting)
            .filter(|&&count| count > 0.0)
            .map(|&count| format!("up to {} waiting", counted(count as u64, "request"))),
        total(Metric::Preemptions, "preemption"),
    ];
    let parts: Vec<String> = parts.into_iter().flatten().collect();
    let agreement = match counters.agrees_with_usage {
        Some(true) => " They agree with its replies.",
        Some(false) => " They do not agree with its replies.",
        None if counters.is_partial => " They were read for only a part of the run.",
        None => "",
    };
    (!parts.is_empty())
        .then(|| format!("The server's counters show {} (measured).{agreement}", parts.join(", ")))
}

pub fn tier_source(source: TierSource) -> &'static str {
    match source {
        TierSource::Usage => "the server's split of each request",
        TierSource::Counters => "the server's counters",
        TierSource::TtftStep => "the step in TTFT",
    }
}

pub fn method(cache: &Cache) -> Vec<String> {
    let Some(audit) = &cache.audit else {
        return vec![
            "There is no audit: it takes a tokenizer, every shard, and a run that was not stopped \
             at once."
                .into(),
        ];
    };
    let template = match (audit.template, &audit.template_problem) {
        (TemplateSource::Model, _) => "the model's chat template".to_owned(),
        (TemplateSource::Assumed, Some(problem)) => {
            format!("ChatML for a chat template, as {problem}")
        }
        (TemplateSource::Assumed, None) => "ChatML for a chat template".into(),
        (TemplateSource::None, _) => "no chat template".into(),
    };
    let check = match (audit.mean_difference_tokens, audit.requests_compared) {
        (Some(mean), compared) => format!(
            " It is approximate: in {} of {} the server counted other input tokens, {} {} on \
             average. Check that -m has the server's tokenizer and template.",
            grouped(audit.requests_differing as u64),
            counted(compared, "request"),
            figure(mean.abs()),
            if mean < 0.0 { "fewer" } else { "more" }
        ),
        (None, 0) => String::new(),
        (None, _) => " Its token counts equal the server's.".into(),
    };
    let made = format!(
        "The audit used blocks of {} and {template}.{check}",
        counted(audit.block_size, "token")
    );
    let step = audit.hit_step.map(|step| {
        format!(
            "Hits came in steps of {step} tokens. For an exact ideal, pass --cache-block-size \
             {step} to a run or to `convbench report`."
        )
    });
    let skipped = (audit.requests_skipped > 0).then(|| {
        format!(
            "It leaves out {} that the template or tokenizer refused.",
            counted(audit.requests_skipped, "request")
        )
    });
    let queue = audit.assumes_queue.then(|| {
        "Requests seem to have waited in the server, so each is taken to meet the cache after its \
         wait."
            .into()
    });
    [made].into_iter().chain(queue).chain(skipped).chain(step).collect()
}
