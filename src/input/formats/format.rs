//! What every format of conversations provides.

use crate::base::conversation::{Conversation, Message};
use crate::base::error::Result;
use crate::input::document::Document;
use crate::input::notes::{self, Notes};

pub trait Format: Send + Sync {
    /// Says which records make up each conversation. By default, each record is a conversation.
    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        Ok((0..document.len()).map(|index| RecordGroup::single(None, index)).collect())
    }

    /// Reads the records of one group. It returns None for a conversation that is skipped, and adds
    /// a note that says why. If the conversation's id is left empty, the caller makes one up.
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>>;
}

/// Works as `Conversation::cut` does, and notes the messages that come after the last turn. A
/// conversation without turns is skipped later, with a note of its own.
pub fn cut_into_turns(
    id: String,
    messages: Vec<Message>,
    points: &[usize],
    notes: &Notes,
) -> Conversation {
    let num_messages = messages.len();
    let conversation = Conversation::cut(id, messages, points);
    if !conversation.turns.is_empty() {
        for _ in conversation.messages().count()..num_messages {
            notes.add(notes::AFTER_LAST_TURN);
        }
    }
    conversation
}

/// The records that make up one conversation.
pub struct RecordGroup {
    /// The conversation's id, which overrules the one that `Format::read` gives.
    pub id: Option<String>,
    /// The records' indices in the document, in the conversation's order. There is at least one.
    pub indices: Vec<usize>,
}

impl RecordGroup {
    pub fn single(id: Option<String>, index: usize) -> Self {
        Self { id, indices: vec![index] }
    }

    /// All the records are one conversation.
    pub fn whole(document: &Document) -> Vec<Self> {
        vec![Self { id: None, indices: (0..document.len()).collect() }]
    }

    /// Gathers the records that have the same id. One without an id stands alone.
    pub fn by_id(ids: impl IntoIterator<Item = Option<String>>) -> Vec<Self> {
        let mut groups: Vec<Self> = Vec::new();
        let mut position_of_id = std::collections::HashMap::new();
        for (index, id) in ids.into_iter().enumerate() {
            let position = match &id {
                Some(id) => *position_of_id.entry(id.clone()).or_insert(groups.len()),
                None => groups.len(),
            };
            match groups.get_mut(position) {
                Some(group) => group.indices.push(index),
                None => groups.push(Self::single(id, index)),
            }
        }
        groups
    }
}
