//! `-o`: a conversation with the server's answers in it.

use super::transcript::{Transcript, TreeTranscript};
use crate::base::conversation::{Conversation, Message, Role};
use crate::dialect::Answer;
use crate::model::TokenCache;
use crate::records::{Facts, Record};
use crate::transport::Secrets;

/// Each stream is cut after its last answer. A sub-agent that has lost the turn that launched it
/// becomes a conversation by itself.
pub fn with_live_answers(
    transcript: TreeTranscript,
    tokens: Option<&TokenCache>,
    secrets: &Secrets,
) -> Vec<Conversation> {
    let TreeTranscript { mut tree, streams } = transcript;
    for (number, transcript) in streams.into_iter().enumerate() {
        let answered = stream_with_live_answers(transcript, tokens, secrets);
        let stream = tree.stream_mut(number);
        stream.id = answered.id;
        stream.turns = answered.turns;
        stream.fields = answered.fields;
    }
    let mut orphans = tree.prune();
    for first in orphans.iter_mut().filter_map(|orphan| orphan.turns.first_mut()) {
        first.delay = None;
    }
    std::iter::once(tree).chain(orphans).filter(|own| !own.turns.is_empty()).collect()
}

fn stream_with_live_answers(
    transcript: Transcript,
    tokens: Option<&TokenCache>,
    secrets: &Secrets,
) -> Conversation {
    let mut conversation = transcript.conversation;
    conversation.id = transcript.id;
    conversation.turns.truncate(transcript.answered.len());
    for (turn, answered) in conversation.turns.iter_mut().zip(transcript.answered) {
        // The saved answer has its own length.
        turn.answer_tokens = None;
        let Some(answered) = answered else { continue };
        if turn.is_before_entry || turn.recorded_tool_call().is_some() {
            continue;
        }
        let mut answer = answered.answer;
        turn.generated_tokens = length_to_reproduce(&answer, &answered.record, tokens);
        secrets.scrub_answer(&mut answer.content);
        secrets.scrub_answer(&mut answer.reasoning);
        let mut message = Message::new(Role::Assistant, answer.content);
        if !answer.reasoning.is_empty() {
            message.reasoning_content = Some(answer.reasoning);
        }
        turn.answer = Some(message);
    }
    conversation
}

/// The server's token count, if asking for the text's own length would give another answer.
/// A model does not always spell its text in the tokens that its tokenizer would.
fn length_to_reproduce(
    answer: &Answer,
    record: &Record,
    tokens: Option<&TokenCache>,
) -> Option<u32> {
    // The count of several choices together is not the length of any one.
    if !record.has_usage() || !answer.other.is_empty() {
        return None;
    }
    let generated = record.output_num_tokens?;
    let Some(counted) = tokens.and_then(|tokens| tokens.count(&answer.content)) else {
        return Some(generated);
    };
    // An answer that ends by itself spends a token on the unseen end marker.
    let is_faithful =
        counted == generated || (record.ended_by_itself() && counted + 1 == generated);
    if is_faithful { None } else { Some(generated) }
}
