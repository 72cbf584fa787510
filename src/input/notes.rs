//! A count of what was mended or skipped while reading, by reason.

use std::collections::BTreeMap;

use crate::base::text::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    action: &'static str,
    thing: &'static str,
    reason: &'static str,
}

const fn note(action: &'static str, thing: &'static str, reason: &'static str) -> Note {
    Note { action, thing, reason }
}

pub const NO_QUESTION: Note = note("skipped", "conversation", "with no question");
pub const UNKNOWN_ROLE: Note = note("skipped", "conversation", "with an unknown role");
pub const NOT_TEXT: Note = note("skipped", "conversation", "with a message that is not text");
pub const REPEATED_ID: Note = note("renamed", "conversation", "with a repeated id");
pub const JOINED_PART: Note = note("joined", "part", "to the part before");
pub const OVERLAP: Note = note("dropped", "message", "repeated from the part before");
pub const EMPTY_MESSAGE: Note = note("dropped", "message", "with no text");
pub const LEADING_ANSWER: Note = note("dropped", "answer", "with no question before");
pub const SAME_SIDE: Note = note("merged", "message", "into the one before, from the same side");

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
}
