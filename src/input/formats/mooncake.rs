//! Mooncake's traces: a record for each request, with its sizes and the hashes of its prefix.

use serde::Deserialize;
use serde_json::Value;

use super::fields::{milliseconds, parse_trace_record};
use super::format::Format;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::traced_prompt::TracedPrompt;
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

/// The tokens that each hash stands for.
const BLOCK_SIZE: u32 = 512;
/// Equal hashes are the same block in all of the requests, so they share one scope.
const HASH_SCOPE: &str = "";

pub struct Mooncake;

#[derive(Deserialize)]
struct MooncakeRequest {
    /// When the request was sent, in milliseconds.
    #[serde(default)]
    timestamp: Value,
    input_length: u32,
    output_length: u32,
    #[serde(default)]
    hash_ids: Vec<i128>,
}

impl Format for Mooncake {
    fn name(&self) -> &'static str {
        "mooncake"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        record.contains_key("input_length") && record.contains_key("hash_ids")
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let index = indices[0];
        let turn = document.read_object(index, |record| read_turn(record, index))?;
        Ok(Some(Conversation { turns: vec![turn], ..Conversation::default() }))
    }
}

/// The record's index seeds the part of the prompt that no hash covers.
fn read_turn(record: JsonObject, index: usize) -> Result<Turn> {
    let request: MooncakeRequest = parse_trace_record(record)?;
    let prompt = TracedPrompt::new(
        request.input_length,
        BLOCK_SIZE,
        HASH_SCOPE,
        &request.hash_ids,
        &index.to_string(),
    )?;
    let start = milliseconds(&request.timestamp, "timestamp")?;
    Turn::traced(prompt, request.output_length, start)
}
