//! Mooncake's traces: a row for each request, with its sizes and the hashes of its prefix.

use serde::Deserialize;

use super::{Document, Format, Notes, Record, numbers_of, span};
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::traced_prompt::TracedPrompt;

const BLOCK_SIZE: u32 = 512;

pub struct Mooncake;

#[derive(Deserialize)]
struct Row {
    #[serde(default)]
    timestamp: serde_json::Value,
    input_length: u32,
    output_length: u32,
    #[serde(default)]
    hash_ids: Vec<i128>,
}

impl Format for Mooncake {
    fn name(&self) -> &'static str {
        "mooncake"
    }

    fn recognises(&self, record: &Record) -> bool {
        record.contains_key("input_length") && record.contains_key("hash_ids")
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let row: Row = numbers_of(document, records[0])?;
        let traced_prompt = TracedPrompt::new(
            row.input_length,
            BLOCK_SIZE,
            "",
            &row.hash_ids,
            &records[0].to_string(),
        );
        let turn = traced_prompt.and_then(|traced_prompt| {
            Ok(Turn::traced(
                traced_prompt,
                row.output_length,
                span(&row.timestamp, "timestamp", 0.001)?,
            ))
        });
        let turn = turn.map_err(|error| error.at(document.place(records[0])))?;
        Ok(Some(Conversation { turns: vec![turn], ..Conversation::default() }))
    }
}
