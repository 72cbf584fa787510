//! A count of what was mended or skipped while reading, by reason.

use std::collections::BTreeMap;

use crate::base::text::counted;

/// One kind of change to the input, in the words of its report: "skipped 2 conversations with no
/// question". Reports are sorted by these fields, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InputNote {
    action: &'static str,
    noun: &'static str,
    reason: &'static str,
    /// Whether the cause is a fault in the file, which `--strict` refuses. The other causes are a
    /// format's custom and a flag.
    is_irregular: bool,
}

const fn irregular(action: &'static str, noun: &'static str, reason: &'static str) -> InputNote {
    InputNote { action, noun, reason, is_irregular: true }
}

const fn routine(action: &'static str, noun: &'static str, reason: &'static str) -> InputNote {
    InputNote { action, noun, reason, is_irregular: false }
}

pub const NO_QUESTION: InputNote = irregular("skipped", "conversation", "with no question");
pub const UNKNOWN_ROLE: InputNote = irregular("skipped", "conversation", "with an unknown role");
pub const NOT_TEXT: InputNote =
    irregular("skipped", "conversation", "with a message that is not text");
pub const BAD_TOOLS: InputNote =
    irregular("skipped", "conversation", "with unreadable tools or tool calls");
pub const REPEATED_ID: InputNote = irregular("renamed", "conversation", "with a repeated id");
pub const LONE_SURROGATE: InputNote =
    irregular("mended", "conversation", "with half a character in it");
pub const EMPTY_MESSAGE: InputNote = irregular("dropped", "message", "with no text");
pub const LEADING_ANSWER: InputNote = irregular("dropped", "answer", "with no question before");
pub const SAME_SIDE: InputNote =
    irregular("merged", "message", "from the same side as the one before");

pub const JOINED_PART: InputNote = routine("joined", "part", "to the part before");
pub const OVERLAP: InputNote = routine("dropped", "message", "repeated from the part before");
pub const PROMPT_LENGTH: InputNote =
    routine("skipped", "conversation", "outside the prompt lengths asked for");
pub const CUT_AT_LENGTH: InputNote = routine("cut", "conversation", "at --max-prompt-length");
pub const CUT_FOR_CONTEXT: InputNote = routine("cut", "conversation", "to fit the context");
pub const SKIPPED_FOR_CONTEXT: InputNote =
    routine("skipped", "conversation", "too long for the context");
pub const WINDOWED: InputNote = routine("slid a window over", "conversation", "to fit the context");
pub const TOO_FEW_TURNS: InputNote = routine("skipped", "conversation", "below --min-turns");
pub const CONTENT_LENGTH: InputNote =
    routine("skipped", "conversation", "outside the content lengths asked for");
pub const NOT_PLAIN: InputNote = routine("skipped", "conversation", "with tools or images");

#[derive(Debug, Default)]
pub struct Notes {
    counts: BTreeMap<InputNote, usize>,
}

impl Notes {
    pub fn add(&mut self, note: InputNote) {
        *self.counts.entry(note).or_default() += 1;
    }

    pub(super) fn extend(&mut self, other: Notes) {
        for (note, count) in other.counts {
            *self.counts.entry(note).or_default() += count;
        }
    }

    /// A line of text for each kind of note, with its count.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (note, &count) in &self.counts {
            lines.push(format!("{} {} {}", note.action, counted(count, note.noun), note.reason));
        }
        lines
    }

    /// Names a fault in the file, such as "this message with no text", if any has been noted.
    pub(super) fn first_irregularity(&self) -> Option<String> {
        let note = self.counts.keys().find(|note| note.is_irregular)?;
        Some(format!("this {} {}", note.noun, note.reason))
    }
}
