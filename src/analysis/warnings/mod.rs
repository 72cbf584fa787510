//! Reasons to doubt a run. Each says what happened, and what to do.

use std::collections::HashMap;

use super::cache::START_COLD;
use super::{Summary, saturation, shards, shortfall, totals};
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Reason, Record, Run, TokenSource};

pub struct Evidence<'a> {
    pub run: &'a Run,
    pub summary: &'a Summary,
    /// The successful measured requests, by start.
    pub successes: &'a [&'a Record],
    /// All the measured requests, failed ones too.
    pub measured: &'a [&'a Record],
}

const CHECKS: [fn(&Evidence) -> Option<Warning>; 22] = [
    run_unfinished,
    saturation::client_saturated,
    shards::shard_late,
    shards::clocks_differ,
    shards::shards_uneven,
    shortfall::fewer_requests,
    warmup_failed,
    shortfall::shorter_run,
    shortfall::requests_queued,
    shortfall::arrivals_unserved,
    shortfall::brief_arrivals,
    shortfall::ramp_unfinished,
    shortfall::mostly_idle,
    shortfall::rates_overstated,
    cache_unreported,
    cache_warm,
    usage_missing,
    usage_impossible,
    not_streamed,
    output_length_differs,
    prompt_truncated,
    hidden_reasoning,
];

pub fn find(evidence: &Evidence) -> Vec<Warning> {
    CHECKS.iter().filter_map(|check| check(evidence)).collect()
}

impl Evidence<'_> {
    /// `3 of 40 requests`, if any is as described.
    pub fn share_that(&self, is_so: impl Fn(&Record) -> bool) -> Option<String> {
        let count = self.successes.iter().filter(|record| is_so(record)).count() as u64;
        (count > 0)
            .then(|| format!("{} of {}", grouped(count), counted(self.successes.len(), "request")))
    }
}

fn run_unfinished(Evidence { summary, .. }: &Evidence) -> Option<Warning> {
    let message = "The run did not finish, so these figures cover only what it had written. Those \
                   that need the tokenizer may be unknown. Run it again for complete figures.";
    let is_unfinished = summary.ending.reason == Reason::Unfinished && summary.shards.is_empty();
    is_unfinished.then(|| Warning::new(WarningCode::RunUnfinished, message))
}

fn warmup_failed(Evidence { run, summary, .. }: &Evidence) -> Option<Warning> {
    let warmup = || run.records.iter().filter(|record| !record.is_measured());
    let tried = warmup().filter(|record| record.attempt == 1).count() as u64;
    let lost = tried.checked_sub(summary.warmup.as_ref()?.requests.ok).filter(|&lost| lost > 0)?;
    let message = format!(
        "{} got no first answer in the warm-up, and had to be left out of the run. The first \
         error was: {}",
        counted(lost, "conversation"),
        warmup().find_map(|record| record.error.as_ref())?
    );
    Some(Warning::new(WarningCode::WarmupFailed, message))
}

fn cache_unreported(Evidence { run, summary, successes, .. }: &Evidence) -> Option<Warning> {
    let advice = match summary.server.engine.as_deref() {
        Some("vllm") => "Start vLLM with --enable-prompt-tokens-details.",
        Some("sglang") => "Start SGLang with --enable-cache-report.",
        Some("ollama" | "tensorrt_llm" | "llama.cpp") => {
            "This build of the server has no switch for it; try a newer one."
        }
        _ => {
            "vLLM reports them with --enable-prompt-tokens-details, and SGLang with \
             --enable-cache-report."
        }
    };
    let message =
        format!("The server never reported cached tokens, so the hit rate is unknown. {advice}");
    (!successes.is_empty() && run.records.iter().all(|record| record.cached_tokens.is_none()))
        .then(|| Warning::new(WarningCode::CacheUnreported, message))
}

/// Of the requests sent before any had been computed, one at least must miss on a cold server. This
/// holds even where the audit is missing or too rough to tell.
fn cache_warm(Evidence { run, summary, .. }: &Evidence) -> Option<Warning> {
    const FEWEST_TOKENS: u32 = 16;
    if run.is_partial
        || summary.warnings.iter().any(|warning| warning.code == WarningCode::CacheWarm)
    {
        return None;
    }
    let computed_at =
        |record: &Record| Some(record.start_time_ms? + record.ttft_ms.or(record.latency_ms)?);
    let first_computed = run
        .records
        .iter()
        .filter(|record| record.is_ok())
        .filter_map(computed_at)
        .reduce(f64::min)?;
    let earliest = run
        .records
        .iter()
        .filter(|record| record.start_time_ms.is_some_and(|start| start <= first_computed));
    // The chat template's own tokens are shared with any earlier request, the probe included.
    let own_text_cached = |record: &Record| {
        let template = record.input_num_tokens?.saturating_sub(record.input_num_content_tokens?);
        Some(record.cached_tokens?.saturating_sub(template))
    };
    let least =
        earliest.map(own_text_cached).min().flatten().filter(|&tokens| tokens >= FEWEST_TOKENS)?;
    let message = format!(
        "The server had {} or more of the first prompts cached before the run began, which \
         flatters TTFT and the hit rate. {START_COLD}",
        counted(least, "token")
    );
    Some(Warning::new(WarningCode::CacheWarm, message))
}

fn usage_missing(evidence: &Evidence) -> Option<Warning> {
    let without = evidence.share_that(|record| record.token_source != Some(TokenSource::Server))?;
    let consequence =
        match evidence.share_that(|record| record.token_source == Some(TokenSource::Tokenizer)) {
            Some(_) => "their tokens were counted with the tokenizer, without the chat template",
            None => "their tokens are missing from the totals and rates",
        };
    let message = format!(
        "The server sent no usage for {without}, so {consequence}. They are no part of the hit \
         rate. For its own counts, have it honour stream_options.include_usage."
    );
    Some(Warning::new(WarningCode::UsageMissing, message))
}

fn usage_impossible(evidence: &Evidence) -> Option<Warning> {
    let message = format!(
        "In {} the server reported more cached tokens than input tokens. They are left out of the \
         hit rate. A gateway may be translating usage wrongly; try the server itself, or its own \
         --api.",
        evidence.share_that(|record| record.token_source == Some(TokenSource::Server)
            && totals::claims_too_many_cached(record))?
    );
    Some(Warning::new(WarningCode::UsageImpossible, message))
}

fn not_streamed(evidence: &Evidence) -> Option<Warning> {
    let whole = evidence
        .share_that(|record| record.ttft_ms.is_none() && !evidence.summary.settings.no_stream)?;
    let message = format!(
        "The server answered {whole} in one piece, so their TTFT and TPOT are unknown. Turn on \
         streaming in the server or the gateway before it."
    );
    Some(Warning::new(WarningCode::NotStreamed, message))
}

fn output_length_differs(evidence: &Evidence) -> Option<Warning> {
    /// Counts differ by a token or two for innocent reasons, such as the end marker.
    const TOLERANCE: f64 = 0.05;
    let choices = evidence.summary.settings.n_choices.unwrap_or(1);
    let (mut asked, mut received, mut off) = (0, 0, 0);
    for record in evidence.successes {
        let Some(tokens) = record.output_num_tokens.map(u64::from) else { continue };
        let bound = |tokens: u32| u64::from(tokens) * choices;
        let nearest = tokens.max(record.requested_min_tokens.map_or(0, bound));
        let nearest = nearest.min(record.requested_max_tokens.map_or(u64::MAX, bound));
        (asked, received, off) =
            (asked + nearest, received + tokens, off + nearest.abs_diff(tokens).saturating_sub(1));
    }
    let advice = match received < asked {
        true => "It seems to ignore min_tokens, or to run out of context; try --ignore-eos.",
        false => "It seems to ignore max_tokens; check which field it reads.",
    };
    let message = format!(
        "The server was asked for {} and sent {}, so the load is not the one planned. {advice}",
        counted(asked, "output token"),
        grouped(received)
    );
    (off as f64 > TOLERANCE * asked as f64)
        .then(|| Warning::new(WarningCode::OutputLengthDiffers, message))
}

/// A history only grows, so a server whose count of it shrinks has dropped some. So has one that
/// counts far less than the text holds, by a margin that no choice of tokenizer explains.
fn prompt_truncated(evidence: &Evidence) -> Option<Warning> {
    const FEWEST_MISSING: u32 = 64;
    let mut previous = HashMap::new();
    let mut cut = Vec::new();
    for record in
        evidence.successes.iter().filter(|record| record.token_source == Some(TokenSource::Server))
    {
        let Some(counted) = record.input_num_tokens else { continue };
        // A traced request brings no history, and may well be shorter than the one before.
        let earlier = previous.insert(&record.conversation_id, (record.input_num_turns, counted));
        let before = earlier
            .filter(|&(messages, _)| messages < record.input_num_turns)
            .map_or(0, |(_, counted)| counted);
        let sent = record.input_num_content_tokens.unwrap_or(0);
        if counted < before || (counted < sent / 2 && sent - counted >= FEWEST_MISSING) {
            cut.push((sent.max(before), counted));
        }
    }
    let &(sent, seen) = cut.iter().max_by_key(|(sent, seen)| sent - seen)?;
    let message = format!(
        "In {} the server counted fewer input tokens than were sent, at worst {} of {} or more. \
         Unless its chat template drops old reasoning, it drops old messages: raise its context \
         length, or lower --max-turns.",
        counted(cut.len(), "request"),
        grouped(seen.into()),
        grouped(sent.into())
    );
    Some(Warning::new(WarningCode::PromptTruncated, message))
}

fn hidden_reasoning(evidence: &Evidence) -> Option<Warning> {
    // Streamed reasoning comes first and takes chunks of its own.
    let is_hidden = |record: &Record| {
        let reasoning = record.reasoning_tokens.unwrap_or(0);
        let shown = record.output_num_tokens.map(|tokens| tokens.saturating_sub(reasoning));
        reasoning > 0
            && record.ttft_ms.is_some()
            && record.first_answer_ms == record.ttft_ms
            && record.output_num_chunks <= shown
    };
    let message = format!(
        "In {} the server counted reasoning tokens that it did not stream. TTFT includes their \
         time and TPOT divides by them, so compare latency instead.",
        evidence.share_that(is_hidden)?
    );
    Some(Warning::new(WarningCode::HiddenReasoning, message))
}
