//! One conversation's requests as spans, from tokens that the server gave.

use super::dialogue::{Dialogue, Generated};
use super::render::{SpanEdit, TurnTokens};
use super::span::Span;
use crate::workload::{HistoryRule, Synthesizer};

pub struct ServedTurn {
    pub prompt: Vec<u32>,
    /// The tokens of the answer's text. It is empty if the answer holds more than that text.
    pub answer: Vec<u32>,
}

pub fn served_turns(
    dialogue: &Dialogue,
    served: &[ServedTurn],
    history_rule: HistoryRule,
    synthesizer: Option<&Synthesizer>,
) -> Vec<TurnTokens> {
    let edits = history_rule.edits(dialogue.conversation);
    let mut turns = Vec::new();
    let mut previous: &[u32] = &[];
    // These are the lengths at which the spans of the previous prompt end.
    let mut span_ends: Vec<usize> = Vec::new();
    for (index, turn) in served.iter().enumerate() {
        let shared = previous.iter().zip(&turn.prompt).take_while(|(a, b)| a == b).count();
        let kept = span_ends.partition_point(|&end| end <= shared);
        span_ends.truncate(kept);
        let added = Span::of_tokens(&turn.prompt[span_ends.last().copied().unwrap_or(0)..]);
        span_ends.push(turn.prompt.len());
        previous = &turn.prompt;

        let next_edit = edits.get(index + 1);
        let answer = match &dialogue.answers[index] {
            Some(generated) => {
                let next = served.get(index + 1).filter(|_| !generated.is_replaced_in(next_edit));
                computed_answer(turn, generated, next, dialogue.name_of_answer(index))
            }
            None => Span::empty(),
        };
        turns.push(TurnTokens {
            prompt: SpanEdit { kept, added: vec![added] },
            answer: SpanEdit { kept: span_ends.len(), added: vec![answer] },
            answer_fate: dialogue.answer_fate(index, next_edit, synthesizer),
            ..TurnTokens::default()
        });
    }
    turns
}

/// The part of an answer whose keys and values the server computed, which is all but its last token.
/// `next` is the turn whose history holds the answer, and `name` stands for tokens without text.
fn computed_answer(
    turn: &ServedTurn,
    generated: &Generated,
    next: Option<&ServedTurn>,
    name: u64,
) -> Span {
    let Some(unseen) = generated.unseen_tokens else {
        // In an answer that ended by itself, the last token is the end marker, which has no text.
        let left_out = usize::from(!generated.ended_by_itself);
        return Span::of_tokens(&turn.answer[..turn.answer.len().saturating_sub(left_out)]);
    };
    let count = unseen.saturating_sub(1);
    // Reasoning that is sent back shows in the next prompt, with the markers that servers strip.
    if generated.message.reasoning_content.is_some()
        && let Some(rest) = next.and_then(|next| next.prompt.strip_prefix(&turn.prompt[..]))
        && let Some(tokens) = rest.get(..count as usize)
    {
        return Span::of_tokens(tokens);
    }
    Span::named(name, count)
}
