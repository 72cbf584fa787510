//! How long an answer to ask for.

use serde_json::{Map, Value};

use super::CHARACTERS_PER_TOKEN;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::dialect::Lengths;
use crate::model::{TokenCounts, Tokenizer};

/// The cap for a turn that has no recorded answer to take a length from.
const UNRECORDED_MAX: u32 = 256;
pub const LENGTH_FIELDS: [&str; 3] = ["min_tokens", "max_tokens", "max_completion_tokens"];

/// Where a request's `min_tokens` or `max_tokens` comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum AnswerLength {
    /// The length of the dataset's answer.
    #[default]
    Recorded,
    /// This many tokens, which must be at least 1.
    Fixed(u32),
    /// The field is left out.
    NotSent,
}

impl AnswerLength {
    /// Flags and saved settings spell it as a number, as vLLM's script does.
    pub(crate) fn from_number(number: i32) -> Self {
        match u32::try_from(number) {
            Ok(0) => Self::Recorded,
            Ok(tokens) => Self::Fixed(tokens),
            Err(_) => Self::NotSent,
        }
    }

    pub(crate) fn number(self) -> i64 {
        match self {
            Self::Recorded => 0,
            Self::Fixed(tokens) => tokens.into(),
            Self::NotSent => -1,
        }
    }

    fn tokens(self, recorded: Option<u32>) -> Option<u32> {
        match self {
            Self::Recorded => recorded,
            Self::Fixed(tokens) => Some(tokens),
            Self::NotSent => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LengthRule {
    pub min: AnswerLength,
    pub max: AnswerLength,
    /// Ask for the lengths that saved answers were generated at, so that they can come out alike.
    pub reproduce: bool,
}

impl LengthRule {
    fn needs_recorded(&self) -> bool {
        self.min == AnswerLength::Recorded || self.max == AnswerLength::Recorded
    }

    /// Lengths with each of the bounds that the run's requests can have, for the probe to try.
    pub fn typical(&self) -> Lengths {
        self.lengths(Some(1), Lengths::default())
    }

    /// The bounds that are the same for every answer.
    pub fn fixed(&self) -> Lengths {
        Lengths { min: self.min.tokens(None), max: self.max.tokens(None) }
    }

    /// Finds the lengths of the recorded answers, if they are to be asked for. The rest of the
    /// text can wait until the load is over.
    pub fn measure_answers(
        &self,
        conversations: &mut [Conversation],
        tokenizer: Option<&Tokenizer>,
        mut on_progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        if !self.needs_recorded() {
            return Ok(());
        }
        let turns = conversations.iter_mut().flat_map(Conversation::all_turns_mut);
        let unmeasured: Vec<&mut Turn> =
            turns.filter(|turn| turn.answer_tokens.is_none()).collect();
        let Some(tokenizer) = tokenizer else {
            for turn in unmeasured {
                turn.answer_tokens = estimated_answer_tokens(turn);
            }
            return Ok(());
        };

        let texts: Vec<_> = unmeasured.iter().filter_map(|turn| turn.answer_text()).collect();
        let go_on = |done, total| {
            on_progress(done, total);
            true
        };
        let counts = TokenCounts::count_all(&texts, |text| tokenizer.count(text).ok(), go_on);
        for turn in unmeasured {
            let Some(text) = turn.answer_text() else { continue };
            turn.answer_tokens = match counts.get(&text) {
                Some(count) => Some(count),
                // Counting it again gives the error that says why there is no count.
                None => Some(tokenizer.count(&text)?),
            };
        }
        Ok(())
    }

    /// `fields` are the conversation's own, whose limits count where the flags give none.
    pub fn for_turn(&self, turn: &Turn, fields: &Map<String, Value>) -> Lengths {
        let recorded = if self.reproduce {
            turn.generated_tokens.or(turn.answer_tokens)
        } else {
            turn.answer_tokens
        };
        self.lengths(
            recorded,
            Lengths { min: length_field(fields, "min_tokens"), max: own_limit(turn, fields) },
        )
    }

    fn lengths(&self, recorded: Option<u32>, own: Lengths) -> Lengths {
        let recorded = recorded.map(|tokens| tokens.min(own.max.unwrap_or(u32::MAX)).max(1));
        let min = self.min.tokens(own.min.or(recorded));
        let max = self.max.tokens(own.max.or(recorded).or(Some(UNRECORDED_MAX)));
        // Where the two cross, the one that the user gave wins.
        match (min, max) {
            (Some(low), Some(high)) if low > high && self.max == AnswerLength::Recorded => {
                Lengths { min, max: min }
            }
            (Some(low), Some(high)) if low > high => Lengths { min: max, max },
            _ => Lengths { min, max },
        }
    }
}

/// The length of a turn's recorded answer, judged without a tokenizer.
pub fn estimated_answer_tokens(turn: &Turn) -> Option<u32> {
    let characters = turn.answer_text()?.chars().count();
    Some(characters.div_ceil(CHARACTERS_PER_TOKEN) as u32)
}

/// The limit that the input puts on a turn's answer. `fields` are the conversation's own.
pub fn own_limit(turn: &Turn, fields: &Map<String, Value>) -> Option<u32> {
    turn.max_tokens
        .or_else(|| length_field(fields, "max_completion_tokens"))
        .or_else(|| length_field(fields, "max_tokens"))
}

fn length_field(fields: &Map<String, Value>, name: &str) -> Option<u32> {
    fields.get(name)?.as_u64()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_and_the_recorded_length_combine() {
        let cases = [
            ((0, 0, Some(40)), (Some(40), Some(40))),
            ((0, 0, Some(0)), (Some(1), Some(1))),
            ((0, 0, None), (None, Some(256))),
            ((0, 10, Some(40)), (Some(10), Some(10))),
            ((0, 90, Some(40)), (Some(40), Some(90))),
            ((10, 0, Some(40)), (Some(10), Some(40))),
            ((90, 0, Some(40)), (Some(90), Some(90))),
            ((300, 0, None), (Some(300), Some(300))),
            ((-1, 0, Some(40)), (None, Some(40))),
            ((0, -1, Some(40)), (Some(40), None)),
            ((-1, -1, None), (None, None)),
        ];
        for ((min, max, recorded), expected) in cases {
            let lengths = LengthRule {
                min: AnswerLength::from_number(min),
                max: AnswerLength::from_number(max),
                reproduce: false,
            }
            .lengths(recorded, Lengths::default());
            assert_eq!(
                (lengths.min, lengths.max),
                expected,
                "flags {min} and {max}, recorded {recorded:?}"
            );
        }
    }
}
