//! The result of reading an input.

use super::notes::Notes;
use crate::base::conversation::Conversation;

#[derive(Debug, Default)]
pub struct Dataset {
    /// The name of the input's format, or "mixed" if a folder's files differ.
    pub format: &'static str,
    pub conversations: Vec<Conversation>,
    /// What was mended or skipped on the way.
    pub notes: Notes,
}

impl Dataset {
    pub fn num_subagents(&self) -> usize {
        self.conversations.iter().map(|conversation| conversation.subagents.len()).sum()
    }
}
