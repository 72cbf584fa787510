//! The tokenizing that waits until the load is over, so that it can't take time from a worker.

use std::borrow::Cow;

use super::Transcript;
use super::transcript::Heard;
use crate::base::conversation::Message;
use crate::model::{Counts, TokenCache};
use crate::records::{Record, TokenSource};
use crate::workload::{IsolationScope, TAG_TOKENS, Workload, image_tokens};

/// Fills in the fields that need a tokenizer, for as long as `go_on(done, total)`.
pub fn complete_records(
    records: &mut [Record],
    transcript: &mut Transcript,
    workload: &Workload,
    pieces: Option<&TokenCache>,
    image_patch_size: usize,
    go_on: impl FnMut(u64, u64) -> bool,
) {
    let Some(pieces) = pieces else {
        return records.iter_mut().for_each(complete_without_tokenizer);
    };
    let counts =
        Counts::of(&texts(records, transcript, workload), |text| pieces.count(text), go_on);
    let tag_tokens = if workload.isolation() == IsolationScope::None { 0 } else { TAG_TOKENS };
    let size = |message: &Message| Size {
        text: message.tokens.or_else(|| counts.get(&message.generated_text())),
        images: image_tokens(message, image_patch_size),
    };
    let text_only = |text| Size { text, images: Some(0) };

    for (conversation, thread) in workload.conversations.iter().cycle().zip(&mut transcript.0) {
        let mut history = text_only(Some(tag_tokens));
        for (turn, heard) in conversation.turns.iter().zip(&mut thread.heard) {
            // A trace does not say which part of a prompt is its last message.
            let mut earlier = None;
            if let Some(traced_prompt) = &turn.traced_prompt {
                history = text_only(Some(tag_tokens + traced_prompt.tokens));
            }
            for message in &turn.prompt {
                earlier = history.text.filter(|_| turn.traced_prompt.is_none());
                history = history.plus(size(message));
            }
            heard.content_tokens = counts.get(&heard.answer.content);
            complete(&mut records[heard.record], heard, earlier, history, &counts);
            history = history
                .plus(workload.fixed_answer(turn).map_or(text_only(heard.content_tokens), size));
        }
    }
}

/// Tokens, where known.
#[derive(Clone, Copy)]
struct Size {
    text: Option<u32>,
    images: Option<u32>,
}

impl Size {
    fn plus(self, other: Size) -> Size {
        Size { text: sum(self.text, other.text), images: sum(self.images, other.images) }
    }
}

fn sum(a: Option<u32>, b: Option<u32>) -> Option<u32> {
    a?.checked_add(b?)
}

/// The rates take the first chunk for one token. The record does not claim to know that it was.
fn complete_without_tokenizer(record: &mut Record) {
    let known = record.output_num_first_chunk_tokens;
    record.derive_rates(Some(1));
    record.output_num_first_chunk_tokens = known;
}

/// `earlier` is the text's tokens before the last message.
fn complete(
    record: &mut Record,
    heard: &Heard,
    earlier: Option<u32>,
    input: Size,
    counts: &Counts,
) {
    record.input_num_content_tokens = input.text;
    record.approx_cached_percent = earlier
        .zip(input.text)
        .map(|(earlier, all)| 100.0 * f64::from(earlier) / f64::from(all.max(1)));
    if record.token_source.is_none() {
        let answer = &heard.answer;
        let output = || {
            [&answer.content, &answer.reasoning, &answer.other]
                .map(|text| counts.get(text))
                .into_iter()
                .sum()
        };
        record.input_num_tokens = record.input_num_tokens.or(sum(input.text, input.images));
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
    let threads = workload.conversations.iter().cycle().zip(&transcript.0);
    let turns =
        threads.flat_map(|(conversation, thread)| &conversation.turns[..thread.heard.len()]);
    let inputs = turns.flat_map(|turn| turn.prompt.iter().chain(workload.fixed_answer(turn)));
    let inputs = inputs.filter(|message| message.tokens.is_none()).map(Message::generated_text);
    outputs.map(Cow::from).chain(inputs).collect()
}
