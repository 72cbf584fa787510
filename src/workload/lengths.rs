//! How long an answer to ask for.

use serde_json::{Map, Value};

use crate::base::conversation::Turn;
use crate::dialect::Lengths;

/// The cap for a turn that has no recorded answer to take a length from.
const UNRECORDED_MAX: u32 = 256;
pub const LENGTH_FIELDS: [&str; 3] = ["min_tokens", "max_tokens", "max_completion_tokens"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The length of the dataset's answer.
    Recorded,
    Fixed(u32),
    NotSent,
}

impl From<i32> for Limit {
    fn from(flag: i32) -> Self {
        match u32::try_from(flag) {
            Ok(0) => Limit::Recorded,
            Ok(tokens) => Limit::Fixed(tokens),
            Err(_) => Limit::NotSent,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct LengthRule {
    pub min: Limit,
    pub max: Limit,
    /// Ask for the lengths that saved answers were generated at, so that they can come out alike.
    pub reproduce: bool,
}

impl LengthRule {
    pub fn needs_recorded(&self) -> bool {
        self.min == Limit::Recorded || self.max == Limit::Recorded
    }

    /// Has each bound that the run's requests can have.
    pub fn typical(&self) -> Lengths {
        self.lengths(Some(1), Lengths::default())
    }

    /// `fields` are the conversation's own, whose limits count where the flags give none.
    pub fn for_turn(&self, turn: &Turn, fields: &Map<String, Value>) -> Lengths {
        let [min, max, other_max] =
            LENGTH_FIELDS.map(|name| fields.get(name)?.as_u64()?.try_into().ok());
        let recorded = turn.generated_tokens.filter(|_| self.reproduce).or(turn.answer_tokens);
        self.lengths(recorded, Lengths { min, max: other_max.or(max) })
    }

    fn lengths(&self, recorded: Option<u32>, own: Lengths) -> Lengths {
        let recorded = recorded.map(|tokens| tokens.min(own.max.unwrap_or(u32::MAX)).max(1));
        let resolve = |limit, recorded| match limit {
            Limit::Recorded => recorded,
            Limit::Fixed(tokens) => Some(tokens),
            Limit::NotSent => None,
        };
        let min = resolve(self.min, own.min.or(recorded));
        let max = resolve(self.max, own.max.or(recorded).or(Some(UNRECORDED_MAX)));
        // Where the two cross, the one that the user gave wins.
        match (min, max) {
            (Some(low), Some(high)) if low > high && self.max == Limit::Recorded => {
                Lengths { min, max: min }
            }
            (Some(low), Some(high)) if low > high => Lengths { min: max, max },
            _ => Lengths { min, max },
        }
    }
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
            let lengths = LengthRule { min: min.into(), max: max.into(), reproduce: false }
                .lengths(recorded, Lengths::default());
            assert_eq!(
                (lengths.min, lengths.max),
                expected,
                "flags {min} and {max}, recorded {recorded:?}"
            );
        }
    }
}
