//! The fields of a record that need a tokenizer.

use super::transcript::Transcript;
use crate::base::conversation::Message;
use crate::dialect::Answer;
use crate::model::TokenCache;
use crate::records::{AuditSetup, Record, TokenSource};
use crate::workload::{CHARACTERS_PER_TOKEN, Reopening, Segment, image_tokens};

/// The tokenizer's counts for one answered turn. A count is None where the tokenizer fails.
struct TurnCounts {
    input: MessageTokens,
    /// This counts the text before the request's last message. A trace does not say where that is.
    input_before_last: Option<u32>,
    /// The output is counted only if the server sent no usage.
    output: Option<u32>,
    first_chunk: Option<u32>,
    hidden: Option<u32>,
}

#[derive(Clone, Copy)]
struct MessageTokens {
    text: Option<u32>,
    images: Option<u32>,
}

impl MessageTokens {
    fn text(tokens: Option<u32>) -> Self {
        Self { text: tokens, images: Some(0) }
    }

    fn plus(self, other: Self) -> Self {
        Self { text: sum(self.text, other.text), images: sum(self.images, other.images) }
    }
}

fn sum(a: Option<u32>, b: Option<u32>) -> Option<u32> {
    a?.checked_add(b?)
}

/// Fills in the records of the turns that were answered.
pub fn fill_in(transcript: &mut Transcript, setup: &AuditSetup, tokens: Option<&TokenCache>) {
    let counts = tokens.map(|tokens| count(transcript, setup, tokens));
    for (place, turn) in transcript.answered.iter_mut().flatten().enumerate() {
        match &counts {
            Some(counts) => counts[place].fill_in(&mut turn.record),
            None => fill_in_without_tokenizer(&mut turn.record, &turn.answer),
        }
    }
}

fn count(transcript: &Transcript, setup: &AuditSetup, tokens: &TokenCache) -> Vec<TurnCounts> {
    let of_message = |message: &Message| MessageTokens {
        text: message.tokens.or_else(|| tokens.count(&message.generated_text())),
        images: image_tokens(message, setup.image_patch_size),
    };
    let isolation = setup.synthesizer.as_ref().map(|own| own.isolation).unwrap_or_default();
    let tag = MessageTokens::text(Some(isolation.added_tokens(&transcript.play)));
    let nothing = MessageTokens::text(Some(0));
    // These are the sizes of the latest request's segments, and their sum with the isolation tag.
    let mut sizes: Vec<MessageTokens> = Vec::new();
    let mut input = tag;

    let mut counts = Vec::with_capacity(transcript.answered.len());
    let edits = setup.history_rule.edits(&transcript.conversation);
    for (index, (edit, turn)) in edits.iter().zip(&transcript.answered).enumerate() {
        sizes.truncate(edit.kept);
        let mut last_message_tokens = None;
        for segment in &edit.added {
            let size = match segment {
                Segment::Prompt(messages) => {
                    let each: Vec<MessageTokens> = messages.iter().map(of_message).collect();
                    last_message_tokens = each.last().and_then(|last| last.text);
                    each.into_iter().fold(nothing, MessageTokens::plus)
                }
                // Kept reasoning is left out, since a chat template may drop it.
                Segment::LiveAnswer => {
                    let previous = transcript.answered[index - 1].as_ref();
                    MessageTokens::text(
                        previous.and_then(|own| tokens.count(own.answer.text_for_history())),
                    )
                }
                Segment::RecordedAnswer(answer) => of_message(answer),
                Segment::Traced(traced) => {
                    last_message_tokens = None;
                    MessageTokens::text(Some(traced.tokens()))
                }
            };
            sizes.push(size);
            input = input.plus(size);
        }
        if let Some(Reopening { replaced, messages }) = &edit.reopening {
            let opening = messages.iter().map(of_message).fold(nothing, MessageTokens::plus);
            sizes.splice(..*replaced, [opening]);
            // The prompt has a new start, so its history says nothing of what may be cached.
            last_message_tokens = None;
        }
        if !edit.extends_previous() {
            input = sizes.iter().copied().fold(tag, MessageTokens::plus);
        }
        let input_before_last = last_message_tokens.and_then(|last| input.text?.checked_sub(last));

        let Some(turn) = turn else { continue };
        let answer = &turn.answer;
        let mut output = None;
        if turn.record.token_source.is_none() {
            let texts = [&answer.content, &answer.reasoning, &answer.other];
            output = texts.into_iter().map(|text| tokens.count(text)).sum();
        }
        let first_chunk = tokens.count(&answer.first_chunk);
        counts.push(TurnCounts {
            input,
            input_before_last,
            output,
            first_chunk,
            hidden: hidden_tokens(answer, &turn.record, |text| tokens.count(text)),
        });
    }
    counts
}

impl TurnCounts {
    /// The server's own counts are kept wherever it gave them.
    fn fill_in(&self, record: &mut Record) {
        record.input_num_content_tokens = self.input.text;
        if let (Some(earlier), Some(all)) = (self.input_before_last, self.input.text) {
            record.approx_cached_percent = Some(100.0 * f64::from(earlier) / f64::from(all.max(1)));
        }
        if record.token_source.is_none() {
            let input = sum(self.input.text, self.input.images);
            record.input_num_tokens = record.input_num_tokens.or(input);
            record.output_num_tokens = record.output_num_tokens.or(self.output);
            if record.input_num_tokens.is_some() || record.output_num_tokens.is_some() {
                record.token_source = Some(TokenSource::Tokenizer);
            }
        }
        record.hidden_tokens = record.hidden_tokens.or(self.hidden);
        record.derive_rates(self.first_chunk);
    }
}

/// The tokens that the server counted and did not stream, if they are most of its count. A text
/// can be spelled in more tokens than a tokenizer gives it, but not in twice as many.
fn hidden_tokens(
    answer: &Answer,
    record: &Record,
    count: impl Fn(&str) -> Option<u32>,
) -> Option<u32> {
    /// An end marker and the markers around reasoning are never streamed.
    const FEWEST_HIDDEN: u32 = 16;
    let counted = record.output_num_tokens?;
    let chunks = record.output_num_chunks?;
    // A server's parser takes the markup of a tool call out of the stream.
    let has_markup = !answer.other.is_empty();
    if record.ttft_ms.is_none() || has_markup || chunks >= counted / 2 {
        return None;
    }
    let streamed = chunks.max(sum(count(&answer.content), count(&answer.reasoning))?);
    let hidden = counted.saturating_sub(streamed);
    if hidden > streamed && hidden >= FEWEST_HIDDEN { Some(hidden) } else { None }
}

/// The rates take the first chunk for one token. The record does not claim to know that it was.
fn fill_in_without_tokenizer(record: &mut Record, answer: &Answer) {
    let known = record.output_num_first_chunk_tokens;
    record.derive_rates(Some(1));
    record.output_num_first_chunk_tokens = known;

    let estimate = |text: &str| Some(text.len().div_ceil(CHARACTERS_PER_TOKEN) as u32);
    if record.hidden_tokens.is_none()
        && let Some(hidden) = hidden_tokens(answer, record, estimate)
    {
        // An estimate shows that tokens are hidden, but is too rough to give a pace.
        record.hidden_tokens = Some(hidden);
        record.tpot_ms = None;
        record.decode_tokens_per_sec = None;
    }
}
