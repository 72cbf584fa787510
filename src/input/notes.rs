//! A count of what was mended or skipped while reading, by reason.

use std::collections::BTreeMap;

use crate::base::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    action: &'static str,
    thing: &'static str,
    reason: &'static str,
    /// A fault of the file, and not its format's custom or a flag's doing.
    is_irregular: bool,
}

const fn fault(action: &'static str, thing: &'static str, reason: &'static str) -> Note {
    Note { action, thing, reason, is_irregular: true }
}

const fn routine(action: &'static str, thing: &'static str, reason: &'static str) -> Note {
    Note { action, thing, reason, is_irregular: false }
}

pub const NO_QUESTION: Note = fault("skipped", "conversation", "with no question");
pub const UNKNOWN_ROLE: Note = fault("skipped", "conversation", "with an unknown role");
pub const NOT_TEXT: Note = fault("skipped", "conversation", "with a message that is not text");
pub const BAD_TOOLS: Note = fault("skipped", "conversation", "with unreadable tools or tool calls");
pub const REPEATED_ID: Note = fault("renamed", "conversation", "with a repeated id");
pub const LONE_SURROGATE: Note = fault("mended", "conversation", "with half a character in it");
pub const EMPTY_MESSAGE: Note = fault("dropped", "message", "with no text");
pub const LEADING_ANSWER: Note = fault("dropped", "answer", "with no question before");
pub const SAME_SIDE: Note = fault("merged", "message", "from the same side as the one before");

pub const JOINED_PART: Note = routine("joined", "part", "to the part before");
pub const OVERLAP: Note = routine("dropped", "message", "repeated from the part before");
pub const PROMPT_LENGTH: Note =
    routine("skipped", "conversation", "outside the prompt lengths asked for");
pub const CUT_AT_LENGTH: Note = routine("cut", "conversation", "at --max-prompt-length");
pub const FEW_TURNS: Note = routine("skipped", "conversation", "below --min-turns");
pub const CONTENT_LENGTH: Note =
    routine("skipped", "conversation", "outside the content lengths asked for");
pub const NOT_PLAIN: Note = routine("skipped", "conversation", "with tools or images");

#[derive(Debug, Default)]
pub struct Notes(BTreeMap<Note, usize>);

impl Notes {
    pub fn add(&mut self, note: Note) {
        *self.0.entry(note).or_default() += 1;
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |(note, &count): (&Note, &usize)| {
            format!("{} {} {}", note.action, counted(count, note.thing), note.reason)
        };
        self.0.iter().map(line).collect()
    }

    pub(super) fn first_irregularity(&self) -> Option<String> {
        self.0
            .keys()
            .find(|note| note.is_irregular)
            .map(|note| format!("this {} {}", note.thing, note.reason))
    }
}
