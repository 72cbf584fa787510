//! Sentences on how much hit the cache, how much could have, and why the two differ.

use crate::analysis::Cache;
use crate::records::Verdict;
use crate::report::format::percent;

/// A hit rate of this or less is no more than the chat template's opening.
pub const WORTH_CACHING: f64 = 0.03;
/// A smaller difference from the ideal hit rate is not worth a sentence.
const NOTABLE_DIFFERENCE: f64 = 0.0005;
/// A cause with a smaller share of the missed tokens would be printed as 0%.
const NOTABLE_CAUSE: f64 = 0.005;

pub fn hit_rates(cache: &Cache) -> String {
    let rate_by_counters = cache.counters.as_ref().and_then(|counters| counters.hit_rate);
    let Some(ideal) = cache.ideal_hit_rate else {
        return match cache.hit_rate.or(rate_by_counters) {
            Some(rate) => format!(
                "{} of input tokens hit (measured). How many could have is unknown.",
                percent(rate)
            ),
            None => {
                "The hit rate is unknown: the server gave no usable count of cached tokens.".into()
            }
        };
    };

    let measured = if let Some(rate) = cache.hit_rate {
        format!("{} did (measured)", percent(rate))
    } else if let Some(rate) = rate_by_counters {
        format!("{} did by the server's counters (measured)", percent(rate))
    } else {
        "how many did is unknown".into()
    };
    let is_approximate = cache.audit.as_ref().is_some_and(|audit| audit.approximate);
    let about = if is_approximate { "About " } else { "" };
    format!("{about}{} of input tokens could have hit (modelled), and {measured}.", percent(ideal))
}

/// Says why the hit rate is below or above the ideal, if it notably is.
pub fn difference_from_ideal(cache: &Cache) -> Option<String> {
    let ideal = cache.ideal_hit_rate?;
    let Some(rate) = cache.hit_rate else { return causes_of_misses(cache) };
    if rate == 0.0 && ideal > WORTH_CACHING {
        Some(String::from(
            "Nothing hit at all: check that the server's prefix cache is on, and that the shared \
             prefixes are longer than the shortest that it caches.",
        ))
    } else if ideal > rate + NOTABLE_DIFFERENCE {
        causes_of_misses(cache)
    } else if rate > ideal + NOTABLE_DIFFERENCE {
        causes_of_extra_hits(cache)
    } else {
        None
    }
}

/// Points to `diagnose` where the requests themselves keep the ideal low.
pub fn pointer_to_diagnosis(cache: &Cache) -> Option<String> {
    /// Compaction and retries cost a sound application less than this.
    const NOTABLE_LOSS: f64 = 0.05;
    /// A conversation of only two turns has a higher ideal than this.
    const LOW_IDEAL: f64 = 0.2;
    if !cache.can_be_diagnosed {
        return None;
    }
    let account = cache.token_account?;
    let lost = account.share(account.application.unwrap_or(0));
    if lost >= NOTABLE_LOSS {
        return Some(format!(
            "{} of the input had been sent before, and lies behind something that the application \
             changed (modelled). `convbench diagnose` on the same input says what, and what a fix \
             gains, which can be more.",
            percent(lost)
        ));
    }
    if cache.ideal_hit_rate? < LOW_IDEAL {
        return Some(String::from(
            "The prompts share little. If they are meant to, `convbench diagnose` on the same input \
             finds where they part.",
        ));
    }
    None
}

fn causes_of_misses(cache: &Cache) -> Option<String> {
    let missed = cache.missed_tokens?;
    let causes = [
        ("was evicted", missed.evicted),
        (
            "had no checkpoint for the model's sliding-window or recurrent layers",
            missed.no_checkpoint,
        ),
        ("had expired", missed.expired),
        ("was lost to the size of the server's blocks or chunks", missed.rounding),
        ("was on another replica", missed.other_replica),
        ("was lost when the server was restarted", missed.restarted),
        ("was answers, which the server computed again", missed.answer_recomputed),
        ("missed for an unknown reason", missed.unknown),
    ];
    let total = missed.total();

    let mut shares = Vec::new();
    for (cause, tokens) in causes {
        let share = tokens as f64 / total.max(1) as f64;
        if share >= NOTABLE_CAUSE {
            shares.push((cause, share));
        }
    }
    // The largest cause comes first.
    shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));

    match shares.as_slice() {
        [] => None,
        [(cause, _)] => Some(format!("The rest {cause}.")),
        _ => {
            let mut parts = Vec::new();
            for (cause, share) in &shares {
                parts.push(format!("{:.0}% {cause}", 100.0 * share));
            }
            Some(format!("Of the rest, {}.", parts.join("; ")))
        }
    }
}

fn causes_of_extra_hits(cache: &Cache) -> Option<String> {
    let mut causes = Vec::new();
    if cache.verdicts.contains_key(&Verdict::InFlight) {
        causes.push("requests that were still in flight when these were sent");
    }
    if cache.verdicts.contains_key(&Verdict::Prewarmed) {
        causes.push("what the server had cached before the run");
    }
    if causes.is_empty() {
        return None;
    }
    Some(format!("The extra hits were on {}.", causes.join(", and on ")))
}
