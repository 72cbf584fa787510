//! How long an answer to ask for.

use crate::base::conversation::Turn;
use crate::dialect::Lengths;

/// The cap for a turn that has no recorded answer to take a length from.
const UNRECORDED_MAX: u32 = 256;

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
        self.lengths(Some(1))
    }

    pub fn for_turn(&self, turn: &Turn) -> Lengths {
        let generated = turn.generated_tokens.filter(|_| self.reproduce);
        self.lengths(generated.or(turn.answer.as_ref().and_then(|answer| answer.tokens)))
    }

    fn lengths(&self, recorded: Option<u32>) -> Lengths {
        let recorded = recorded.map(|tokens| tokens.max(1));
        let resolve = |limit, recorded| match limit {
            Limit::Recorded => recorded,
            Limit::Fixed(tokens) => Some(tokens),
            Limit::NotSent => None,
        };
        let min = resolve(self.min, recorded);
        let max = resolve(self.max, recorded.or(Some(UNRECORDED_MAX)));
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
            let lengths =
                LengthRule { min: min.into(), max: max.into(), reproduce: false }.lengths(recorded);
            assert_eq!(
                (lengths.min, lengths.max),
                expected,
                "flags {min} and {max}, recorded {recorded:?}"
            );
        }
    }
}
