//! What every input format provides.

use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

pub trait Format: Sync {
    /// The format's name, as `--format` spells it.
    fn name(&self) -> &'static str;

    /// Whether a record looks like one of this format's.
    fn recognises(&self, record: &JsonObject) -> bool;

    /// Whether a file's text is in this format, for one whose records are too large to parse just to
    /// find that out.
    fn recognises_text(&self, _text: &str) -> bool {
        false
    }

    /// Makes a text that it has recognised quicker to parse.
    fn prepare_text(&self, _text: &mut String) {}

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
        notes: &mut Notes,
    ) -> Result<Option<Conversation>>;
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
}
