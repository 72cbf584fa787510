//! What was asked and generated in one conversation.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::prefixes::Rewrite;
use crate::base::conversation::{Conversation, Message};
use crate::workload::{Play, RequestEdit, Synthesizer};

/// One stream of a conversation, as far as it went.
pub struct Dialogue<'a> {
    pub id: &'a str,
    pub play: &'a Play,
    pub conversation: &'a Conversation,
    /// There is an entry for each turn that was sent, which is None if no answer came.
    pub answers: Vec<Option<Generated<'a>>>,
}

/// What the server generated for one turn.
pub struct Generated<'a> {
    pub content: Cow<'a, str>,
    pub reasoning: &'a str,
    /// The count of all that the model made, if that is more than the content or has no text.
    pub unseen_tokens: Option<u32>,
    /// If so, its last token was the end marker, and all of the content has been computed.
    pub ended_by_itself: bool,
    /// The server's own tool call never goes into a history.
    pub is_tool_call: bool,
    /// It is the very answer that a log recorded, and that its next request holds.
    pub is_recorded: bool,
    /// Reasoning left too little of it, so the history holds another text.
    pub has_substitute: bool,
    /// The message that stands for it where a request holds the live answer.
    pub message: Message,
}

impl Dialogue<'_> {
    /// Whether the turn at this index lay before a user's start, and did not even fill the cache.
    pub(super) fn was_skipped(&self, index: usize) -> bool {
        self.answers[index].is_none() && self.conversation.turns[index].is_before_entry
    }

    /// The isolation tag of the turn at this index.
    pub(super) fn tag(&self, index: usize, synthesizer: Option<&Synthesizer>) -> Option<String> {
        synthesizer?.tag(self.play, self.id, index as u32 + 1)
    }

    /// The name that stands for those tokens of an answer that have no text.
    pub(super) fn name_of_answer(&self, index: usize) -> u64 {
        xxh3_64_with_seed(self.id.as_bytes(), index as u64 + 1)
    }

    /// Why the next prompt may not start with this turn's answer. It is None if it is not meant to.
    pub(super) fn answer_fate(
        &self,
        index: usize,
        next_edit: Option<&RequestEdit>,
        synthesizer: Option<&Synthesizer>,
    ) -> Option<Rewrite> {
        let generated = self.answers[index].as_ref()?;
        let is_continued = next_edit.is_some_and(RequestEdit::extends_previous)
            && self.tag(index, synthesizer) == self.tag(index + 1, synthesizer);
        if !is_continued {
            None
        } else if generated.has_substitute
            && generated.unseen_tokens.is_some()
            && !generated.is_tool_call
        {
            Some(Rewrite::DroppedReasoning)
        } else if generated.is_replaced_in(next_edit) {
            Some(Rewrite::RecordedAnswer)
        } else if generated.unseen_tokens.is_some() {
            Some(Rewrite::DroppedReasoning)
        } else {
            Some(Rewrite::Template)
        }
    }
}

impl Generated<'_> {
    /// Whether the next request holds something else in the place of what the server generated.
    pub(super) fn is_replaced_in(&self, next_edit: Option<&RequestEdit>) -> bool {
        self.is_tool_call
            || self.has_substitute
            || (!self.is_recorded && next_edit.is_some_and(RequestEdit::adds_recorded_answer))
    }
}
