//! Warnings about what the server reported, and about how it treated the requests.

use std::collections::HashMap;

use super::summarized_run::SummarizedRun;
use crate::analysis::cache::START_COLD;
use crate::analysis::totals::claims_too_many_cached;
use crate::base::text::{counted, grouped};
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Facts, Fields, RecordTable, Row, TokenSource};

pub fn cache_unreported(summarized: &SummarizedRun) -> Option<Warning> {
    let SummarizedRun { run, summary, successes, .. } = summarized;
    if successes.is_empty() || run.records.iter().any(|record| record.cached_tokens().is_some()) {
        return None;
    }
    let advice = summary.server.cached_tokens_advice();
    let message =
        format!("The server never reported cached tokens, so the hit rate is unknown. {advice}");
    Some(Warning::new(WarningCode::CacheUnreported, message))
}

/// On a cold server, at least one of the requests that were sent before any prompt had been
/// computed must miss. This test holds even where the audit is missing or too rough to tell.
pub fn cache_warm(SummarizedRun { run, summary, .. }: &SummarizedRun) -> Option<Warning> {
    const FEWEST_TOKENS: u32 = 16;
    let is_warned = summary.warnings.iter().any(|warning| warning.code == WarningCode::CacheWarm);
    if run.is_partial || is_warned {
        return None;
    }
    let least_hit = least_hit_of_first_requests(&run.records)?;
    if least_hit < FEWEST_TOKENS {
        return None;
    }
    let message = format!(
        "The server had {} or more of the first prompts cached before the run began, which \
         flatters TTFT and the hit rate. {START_COLD}",
        counted(least_hit, "token")
    );
    Some(Warning::new(WarningCode::CacheWarm, message))
}

/// The smallest hit among the requests that were sent before any prompt had been computed. It is
/// None if one of them lacks a count.
fn least_hit_of_first_requests(records: &RecordTable) -> Option<u32> {
    let first_computed_ms = records
        .iter()
        .filter(|record| record.is_ok())
        .filter_map(|record| Some(record.start_time_ms()? + record.time_to_output_ms()?))
        .reduce(f64::min)?;
    let mut hits = Vec::new();
    for record in records.iter() {
        if record.start_time_ms().is_some_and(|start| start <= first_computed_ms) {
            hits.push(cached_content_tokens(record)?);
        }
    }
    hits.into_iter().min()
}

/// A request's cached tokens without the chat template's own. Those are shared with any earlier
/// request, including the probe.
fn cached_content_tokens(record: Row) -> Option<u32> {
    let template = record.input_num_tokens()?.saturating_sub(record.input_num_content_tokens()?);
    Some(record.cached_tokens()?.saturating_sub(template))
}

pub fn usage_missing(summarized: &SummarizedRun) -> Option<Warning> {
    let without_usage = summarized.successes_where(|record| !record.has_usage())?;
    let is_tokenized = |record: &Row| record.token_source() == Some(TokenSource::Tokenizer);
    let consequence = if summarized.successes.iter().any(is_tokenized) {
        "their tokens were counted with the tokenizer, without the chat template"
    } else {
        "their tokens are missing from the totals and rates"
    };
    let message = format!(
        "The server sent no usage for {without_usage}, so {consequence}. They are no part of the \
         hit rate. For its own counts, have it honour stream_options.include_usage."
    );
    Some(Warning::new(WarningCode::UsageMissing, message))
}

pub fn usage_impossible(summarized: &SummarizedRun) -> Option<Warning> {
    let impossible = summarized
        .successes_where(|record| record.has_usage() && claims_too_many_cached(record))?;
    let message = format!(
        "In {impossible} the server reported more cached tokens than input tokens. They are left \
         out of the hit rate. A gateway may be translating usage wrongly; try the server itself, \
         or its own --api."
    );
    Some(Warning::new(WarningCode::UsageImpossible, message))
}

pub fn not_streamed(summarized: &SummarizedRun) -> Option<Warning> {
    if summarized.summary.settings.no_stream {
        return None;
    }
    let unstreamed = summarized.successes_where(|record| record.ttft_ms().is_none())?;
    let message = format!(
        "The server answered {unstreamed} in one piece, so their TTFT and TPOT are unknown. Turn \
         on streaming in the server or the gateway before it."
    );
    Some(Warning::new(WarningCode::NotStreamed, message))
}

pub fn output_length_differs(summarized: &SummarizedRun) -> Option<Warning> {
    /// The share of the asked tokens that the answers may be off by. Counts differ by a token or
    /// two for innocent reasons, such as the end marker.
    const TOLERANCE: f64 = 0.05;
    let choices = summarized.summary.settings.n_choices.unwrap_or(1);
    let mut asked = 0;
    let mut received = 0;
    let mut off_by = 0;
    for &record in &summarized.successes {
        let Some(tokens) = record.output_num_tokens().map(u64::from) else { continue };
        let allowed = nearest_allowed_length(record, tokens, choices);
        asked += allowed;
        received += tokens;
        off_by += allowed.abs_diff(tokens).saturating_sub(1);
    }
    if off_by as f64 <= TOLERANCE * asked as f64 {
        return None;
    }
    let advice = if received < asked {
        "It seems to ignore min_tokens, or to run out of context; try --ignore-eos."
    } else {
        "It seems to ignore max_tokens; check which field it reads."
    };
    let message = format!(
        "The server was asked for {} and sent {}, so the load is not the one planned. {advice}",
        counted(asked, "output token"),
        grouped(received)
    );
    Some(Warning::new(WarningCode::OutputLengthDiffers, message))
}

/// The length nearest to `tokens` that the request allowed for all its choices together.
fn nearest_allowed_length(record: Row, tokens: u64, choices: u64) -> u64 {
    let mut nearest = tokens;
    if let Some(least) = record.requested_min_tokens() {
        nearest = nearest.max(u64::from(least) * choices);
    }
    if let Some(most) = record.requested_max_tokens() {
        nearest = nearest.min(u64::from(most) * choices);
    }
    nearest
}

pub fn prompt_truncated(summarized: &SummarizedRun) -> Option<Warning> {
    // A trace may edit its history, and a window drops the oldest part of one.
    let is_trace = ["weka", "mixed"].contains(&summarized.summary.input.format.as_str());
    let may_shrink =
        is_trace || summarized.summary.settings.fit_context.as_deref() == Some("window");
    let truncated = truncated_prompts(&summarized.successes, may_shrink);
    let worst = truncated.iter().max_by_key(|prompt| prompt.least_sent - prompt.counted)?;
    let message = format!(
        "In {} the server counted fewer input tokens than were sent, at worst {} of {} or more. \
         Unless its chat template drops old reasoning, it drops old messages: raise its context \
         length, or use --fit-context with --context-length.",
        counted(truncated.len(), "request"),
        grouped(worst.counted.into()),
        grouped(worst.least_sent.into())
    );
    Some(Warning::new(WarningCode::PromptTruncated, message))
}

struct TruncatedPrompt {
    /// A lower bound on the tokens that were sent.
    least_sent: u32,
    /// The tokens that the server counted.
    counted: u32,
}

/// A history only grows, so a server whose count of it shrinks has dropped some of it. So has a
/// server that counts far less than the text holds, by a margin that no tokenizer explains.
fn truncated_prompts(successes: &[Row], may_shrink: bool) -> Vec<TruncatedPrompt> {
    const FEWEST_MISSING: u32 = 64;
    let mut latest_by_conversation = HashMap::new();
    let mut truncated = Vec::new();
    for record in successes.iter().copied().filter(|record| record.has_usage()) {
        let Some(counted) = record.input_num_tokens() else { continue };
        let previous = latest_by_conversation.insert(record.conversation_id(), record);
        let history = match previous {
            Some(previous)
                if !may_shrink && previous.input_num_turns() < record.input_num_turns() =>
            {
                previous.input_num_tokens().unwrap_or(0)
            }
            _ => 0,
        };
        let content = record.input_num_content_tokens().unwrap_or(0);
        let is_far_below_content = counted < content / 2 && content - counted >= FEWEST_MISSING;
        if counted < history || is_far_below_content {
            truncated.push(TruncatedPrompt { least_sent: content.max(history), counted });
        }
    }
    truncated
}

pub fn hidden_reasoning(summarized: &SummarizedRun) -> Option<Warning> {
    // The first release's records have only the server's own count.
    let hidden = summarized.successes_where(|record| {
        record.hidden_tokens().or(record.reported_hidden_tokens()).is_some()
    })?;
    let message = format!(
        "In {hidden} the server counted tokens that it did not stream, as it does with hidden \
         reasoning. TTFT and TPOT do not describe those tokens, so compare latency with other models."
    );
    Some(Warning::new(WarningCode::HiddenReasoning, message))
}

pub fn answers_replaced(summarized: &SummarizedRun) -> Option<Warning> {
    let replaced = summarized.successes_where(|record| record.answer_replaced() == Some(true))?;
    let message = format!(
        "In {replaced} the answer was empty, or reasoning used up its length. The dataset's answer \
         or a stand-in took its place in the history, so the prompts grew as planned. To hear the \
         model out, raise --limit-max-tokens or turn its reasoning off."
    );
    Some(Warning::new(WarningCode::AnswersReplaced, message))
}

pub fn stream_buffered(summarized: &SummarizedRun) -> Option<Warning> {
    /// Speculative decoding gives a few tokens at a step, and seldom this many.
    const FEWEST_TOKENS: u32 = 8;
    /// A busy server writes a burst now and then, while a buffer holds back most answers.
    const MOST_SHARE_BY_CHANCE: f64 = 0.1;
    let is_long = |record: Row| {
        record.ttft_ms().is_some() && record.tokens_during_stream() >= Some(FEWEST_TOKENS)
    };
    let is_buffered = |record: Row| {
        let came_together = record.came_in_one_burst()
            || record.output_num_chunks() == Some(1)
            || record.first_read_num_chunks() >= Some(FEWEST_TOKENS);
        is_long(record) && came_together && !record.was_read_late()
    };
    let successes = &summarized.successes;
    let num_long = successes.iter().filter(|&&record| is_long(record)).count();
    let num_buffered = successes.iter().filter(|&&record| is_buffered(record)).count();
    // The simulator can be told to take no time for a token.
    if summarized.summary.server.simulated
        || num_buffered as f64 <= MOST_SHARE_BY_CHANCE * num_long as f64
    {
        return None;
    }
    let message = format!(
        "In {} the tokens arrived together, so something buffers the stream. Their TTFT is too \
         long, and TPOT is unknown where a whole answer came at once. Turn buffering off in the \
         gateway (in nginx, `proxy_buffering off`), or measure the server itself.",
        summarized.successes_where(is_buffered)?
    );
    Some(Warning::new(WarningCode::StreamBuffered, message))
}
