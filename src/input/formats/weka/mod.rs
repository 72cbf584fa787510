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
use crate::input::document::{Document, JsonObject, first_record_has_key};
use crate::input::notes::Notes;
use record::Trace;

const KEYS: [&str; 2] = ["block_size", "requests"];

pub struct Weka;

impl Format for Weka {
    fn name(&self) -> &'static str {
        "weka"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        KEYS.iter().all(|key| record.contains_key(*key))
    }

    fn recognises_text(&self, text: &str) -> bool {
        KEYS.iter().all(|key| first_record_has_key(text, key))
    }

    fn prepare_text(&self, text: &mut String) {
        blocks::quote_hash_lists(text);
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let record = document.borrow_fields(indices[0])?;
        let conversation = Trace::read(record).and_then(tree::conversation);
        conversation.map(Some).map_err(|error| error.at(document.place(indices[0])))
    }
}

#[cfg(test)]
mod tests;
