//! A reply as it builds up, event by event, whatever the dialect.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::json::into_string;
use super::usage::Usage;
use crate::base::clock::Time;

/// Any beyond these are tracked as one, so that made-up indexes can't fill the memory.
const MOST_CHOICES: u32 = 1024;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub usage: Usage,
    /// The first choice's.
    pub finish_reason: Option<String>,
    /// The server has marked the end of the stream.
    pub done: bool,
    /// It came as one JSON document, so its tokens have no times.
    pub whole: bool,
    pub first_event: Option<Time>,
    pub first_output: Option<Time>,
    pub first_answer: Option<Time>,
    pub last_output: Option<Time>,
    /// Events that carried output, and how many of them arrived with the first.
    pub chunks: u32,
    pub chunks_with_first: u32,
    /// Nanoseconds between chunks.
    pub gaps: Vec<u64>,

    content: Vec<u8>,
    reasoning: Vec<u8>,
    other: Vec<u8>,
    first_chunk: Vec<u8>,
    signature: Vec<u8>,
    /// Whether each choice that has appeared has finished. The first is kept apart, as it is
    /// nearly always the only one.
    first_choice: Option<bool>,
    other_choices: BTreeMap<u32, bool>,
    event_has_output: bool,
    event_has_answer: bool,
    /// The event's additions so far, and the latest that was text.
    event_additions: u32,
    latest_addition: Option<Addition>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Addition {
    pub choice: u32,
    pub kind: Output,
    pub address: usize,
    pub len: usize,
}

/// The text of a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The first choice's content, which goes into the history.
    pub content: String,
    pub reasoning: String,
    /// Tool calls and further choices, which only count as tokens.
    pub other: String,
    pub first_chunk: String,
    /// Anthropic's seal on the reasoning.
    pub signature: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Content,
    Reasoning,
    ToolCall,
}

impl Reply {
    pub(super) fn add(&mut self, choice: u32, kind: Output, text: &[u8]) {
        if text.is_empty() {
            return;
        }
        match (choice, kind) {
            (0, Output::Content) => self.content.extend_from_slice(text),
            (0, Output::Reasoning) => self.reasoning.extend_from_slice(text),
            _ => self.other.extend_from_slice(text),
        }
        if self.chunks == 0 {
            self.first_chunk.extend_from_slice(text);
        }
        self.latest_addition =
            Some(Addition { choice, kind, address: text.as_ptr().addr(), len: text.len() });
        self.mark_output(kind);
    }

    pub(super) fn add_signature(&mut self, signature: &[u8]) {
        self.event_additions += u32::from(!signature.is_empty());
        self.signature.extend_from_slice(signature);
    }

    /// If one piece of text is all that the event has added.
    pub(super) fn sole_addition(&self) -> Option<Addition> {
        self.latest_addition.filter(|_| self.event_additions == 1)
    }

    pub(super) fn text_len(&self) -> usize {
        self.content.len() + self.reasoning.len() + self.other.len() + self.signature.len()
    }

    /// For output that has no text, such as a tool call's opening.
    pub(super) fn mark_output(&mut self, kind: Output) {
        self.event_additions += 1;
        self.event_has_output = true;
        self.event_has_answer |= kind != Output::Reasoning;
    }

    /// Notes that the event spoke of this choice, and whether it ended it.
    pub(super) fn choice(&mut self, choice: u32, finish_reason: &[u8]) {
        // DashScope sends the word "null" until the end.
        let ends = !matches!(finish_reason, b"" | b"null");
        *match choice {
            0 => self.first_choice.get_or_insert(false),
            _ => self.other_choices.entry(choice.min(MOST_CHOICES)).or_default(),
        } |= ends;
        if ends && choice == 0 {
            self.finish_reason = Some(String::from_utf8_lossy(finish_reason).into_owned());
        }
    }

    pub(super) fn end_event(&mut self, arrived: Time) {
        (self.event_additions, self.latest_addition) = (0, None);
        if self.has_choice() {
            self.first_event.get_or_insert(arrived);
        }
        if std::mem::take(&mut self.event_has_answer) {
            self.first_answer.get_or_insert(arrived);
        }
        if std::mem::take(&mut self.event_has_output) {
            self.chunks += 1;
            if *self.first_output.get_or_insert(arrived) == arrived {
                self.chunks_with_first += 1;
            }
            if let Some(previous) = self.last_output.replace(arrived) {
                self.gaps.push((arrived - previous).as_nanos() as u64);
            }
        }
    }

    pub(super) fn has_choice(&self) -> bool {
        self.num_choices() > 0
    }

    pub(super) fn num_choices(&self) -> u64 {
        u64::from(self.first_choice.is_some()) + self.other_choices.len() as u64
    }

    /// Whether nothing but usage could still be missing.
    pub fn is_complete(&self) -> bool {
        self.done
            || (self.first_choice == Some(true) && self.other_choices.values().all(|&ended| ended))
    }

    pub fn take_answer(&mut self) -> Answer {
        let take = |bytes: &mut Vec<u8>| into_string(std::mem::take(bytes));
        Answer {
            content: take(&mut self.content),
            reasoning: take(&mut self.reasoning),
            other: take(&mut self.other),
            first_chunk: take(&mut self.first_chunk),
            signature: take(&mut self.signature),
        }
    }
}
