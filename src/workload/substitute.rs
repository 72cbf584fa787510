//! What takes the place of an answer that would give the history the wrong size.
//!
//! A reasoning model can spend all of an answer's length on reasoning, which is not sent back. The
//! prompts would then stop growing, and strict servers refuse an empty message.

use serde::{Deserialize, Serialize};

use super::lengths::estimated_answer_tokens;
use crate::base::conversation::Turn;
use crate::dialect::{Answer, Lengths};

/// Each of these words is one token in the common tokenizers, and in the simulator's. There is no
/// full stop, since some of them join it to a word.
const STAND_IN_WORDS: [&str; 7] = ["this", "line", "will", "stand", "for", "the", "answer"];
/// A server's count could otherwise ask for a text of any size.
const LONGEST_STAND_IN: u32 = 1 << 17;

/// The input's answer to a turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordedText {
    text: String,
    tokens: Option<u32>,
}

/// What is known of how an answer came about.
pub struct Generation {
    pub asked: Lengths,
    pub tokens: Option<u32>,
    pub has_hidden_reasoning: bool,
}

impl RecordedText {
    pub fn of(turn: &Turn) -> Self {
        let text = turn.answer.as_ref().map(|answer| answer.text().into_owned());
        Self { text: text.unwrap_or_default(), tokens: turn.answer_tokens }
    }

    /// The recorded answer if it is of a length that was asked for, or else a stand-in that is as
    /// long as what the server generated.
    pub fn substitute(&self, generation: &Generation) -> String {
        let Lengths { min, max } = generation.asked;
        let has_asked_length = match self.tokens {
            Some(tokens) => (min.unwrap_or(0)..=max.unwrap_or(u32::MAX)).contains(&tokens),
            None => max.is_none(),
        };
        if has_asked_length && !self.text.trim().is_empty() {
            return self.text.clone();
        }
        stand_in(generation.tokens.or(min).unwrap_or(0).min(max.unwrap_or(u32::MAX)))
    }
}

/// A turn that `--start-at` skips keeps the input's answer, unless the server's would have had to
/// be longer or shorter. The size is judged by the text alone, since the audit must judge alike,
/// and knows more counts than the sender did.
pub fn stand_in_for_skipped(turn: &Turn, Lengths { min, max }: Lengths) -> Option<String> {
    let recorded = estimated_answer_tokens(turn).unwrap_or(0);
    let asked = recorded.max(min.unwrap_or(0)).min(max.unwrap_or(u32::MAX));
    if asked == recorded { None } else { Some(stand_in(asked)) }
}

fn stand_in(tokens: u32) -> String {
    let words = STAND_IN_WORDS.into_iter().cycle().take(tokens.clamp(1, LONGEST_STAND_IN) as usize);
    words.collect::<Vec<_>>().join(" ")
}

/// Whether the answer is empty, or is only what the reasoning left of its length.
pub fn needs_substitute(answer: &Answer, generation: &Generation, keep_reasoning: bool) -> bool {
    let has_reasoned = generation.has_hidden_reasoning || !answer.reasoning.is_empty();
    // White space that follows reasoning is only a separator. Any other is the model's answer, and
    // is in the server's cache.
    let text = if has_reasoned { answer.content.trim() } else { &answer.content };
    if text.is_empty() {
        return true;
    }
    let has_dropped_reasoning =
        generation.has_hidden_reasoning || (!answer.reasoning.is_empty() && !keep_reasoning);
    let was_cut_off = generation.asked.max.is_some() && generation.tokens == generation.asked.max;
    has_dropped_reasoning && was_cut_off
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Tokenizer;

    #[test]
    fn the_simulator_counts_a_stand_in_as_it_was_meant() {
        let tokenizer = Tokenizer::builtin();
        for tokens in [1, 7, 64, 1000] {
            assert_eq!(tokenizer.count(&stand_in(tokens)).unwrap(), tokens);
        }
    }
}
