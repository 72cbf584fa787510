//! The tokenizing that waits until the load is over, so that it can't take time from a worker.

use std::borrow::Cow;

use super::Transcript;
use super::transcript::Heard;
use crate::base::conversation::Message;
use crate::records::{Record, TokenSource};
use crate::tokenizer::{Counts, Tokenizer};
use crate::workload::Workload;

/// Fills in the fields that need a tokenizer, for as long as `go_on(done, total)`.
pub fn complete_records(
    records: &mut [Record],
    transcript: &mut Transcript,
    workload: &Workload,
    tokenizer: Option<&Tokenizer>,
    go_on: impl FnMut(u64, u64) -> bool,
) {
    let Some(tokenizer) = tokenizer else {
        return records.iter_mut().for_each(complete_without_tokenizer);
    };
    let counts = Counts::of(&texts(records, transcript, workload), tokenizer, go_on);
    let tokens =
        |message: &Message| message.tokens.or_else(|| counts.get(&message.generated_text()));
    let sum = |a: Option<u32>, b: Option<u32>| a?.checked_add(b?);

    for (conversation, thread) in workload.conversations.iter().zip(&mut transcript.0) {
        let mut history = Some(0);
        for (turn, heard) in conversation.turns.iter().zip(&mut thread.heard) {
            let mut earlier = history;
            for message in &turn.prompt {
                earlier = history;
                history = sum(history, tokens(message));
            }
            heard.content_tokens = counts.get(&heard.answer.content);
            complete(&mut records[heard.record], heard, earlier.zip(history), &counts);
            history =
                sum(history, workload.fixed_answer(turn).map_or(heard.content_tokens, tokens));
        }
    }
}

/// The rates take the first chunk for one token. The record does not claim to know that it was.
fn complete_without_tokenizer(record: &mut Record) {
    let known = record.output_num_first_chunk_tokens;
    record.derive_rates(Some(1));
    record.output_num_first_chunk_tokens = known;
}

/// `input` is the tokens before the last message, and with it.
fn complete(record: &mut Record, heard: &Heard, input: Option<(u32, u32)>, counts: &Counts) {
    if let Some((earlier, all)) = input {
        record.input_num_content_tokens = Some(all);
        record.approx_cached_percent = Some(100.0 * f64::from(earlier) / f64::from(all.max(1)));
    }
    if record.token_source.is_none() {
        let answer = &heard.answer;
        let output = || {
            [&answer.content, &answer.reasoning, &answer.other]
                .map(|text| counts.get(text))
                .into_iter()
                .sum()
        };
        record.input_num_tokens = record.input_num_tokens.or(record.input_num_content_tokens);
        record.output_num_tokens = record.output_num_tokens.or_else(output);
        record.token_source =
            record.input_num_tokens.or(record.output_num_tokens).map(|_| TokenSource::Tokenizer);
    }
    record.derive_rates(counts.get(&heard.answer.first_chunk));
}

/// What the rates depend on comes first, in case the counting is cut short.
fn texts<'a>(
    records: &[Record],
    transcript: &'a Transcript,
    workload: &'a Workload,
) -> Vec<Cow<'a, str>> {
    let heard = || transcript.0.iter().flat_map(|thread| &thread.heard);
    let uncounted = heard().filter(|heard| records[heard.record].token_source.is_none());
    let outputs = (heard().map(|heard| &heard.answer.first_chunk))
        .chain(uncounted.flat_map(|heard| [&heard.answer.reasoning, &heard.answer.other]))
        .chain(heard().map(|heard| &heard.answer.content));
    let threads = workload.conversations.iter().zip(&transcript.0);
    let turns =
        threads.flat_map(|(conversation, thread)| &conversation.turns[..thread.heard.len()]);
    let inputs = turns.flat_map(|turn| turn.prompt.iter().chain(workload.fixed_answer(turn)));
    let inputs = inputs.filter(|message| message.tokens.is_none()).map(Message::generated_text);
    outputs.map(Cow::from).chain(inputs).collect()
}
