//! WEKA's kv-cache-tester traces: a record for each conversation of a coding agent.
//!
//! A record becomes the requests that the AgentX benchmark's client makes of it, so that the two give
//! figures that compare.

mod blocks;
mod history;
mod record;
mod streams;
mod tree;

use super::format::Format;
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::input::document::{Document, first_record_has_key};
use crate::input::notes::Notes;
use crate::input::record::JsonObject;
use record::Trace;

const KEYS: [&str; 2] = ["block_size", "requests"];
/// These sum up or describe what the other keys give.
const REDUNDANT: [&str; 3] = ["input_types", "output_types", "total_tokens"];

pub struct Weka;

pub fn recognises(record: &JsonObject) -> bool {
    KEYS.iter().all(|key| record.contains_key(*key))
}

pub fn recognises_text(text: &str) -> bool {
    KEYS.iter().all(|key| first_record_has_key(text, key))
}

/// Makes a text that has been recognised quicker to parse.
pub fn prepare_text(text: &mut String) {
    blocks::quote_hash_lists(text);
}

impl Format for Weka {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let record = document.borrow_fields(indices[0], &REDUNDANT, notes)?;
        let conversation = Trace::read(record).and_then(tree::conversation);
        conversation.map(Some).map_err(|error| error.at(document.place(indices[0])))
    }
}

#[cfg(test)]
mod tests;
