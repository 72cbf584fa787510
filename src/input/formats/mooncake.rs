//! Mooncake's traces: a record for each request, with its sizes and the hashes of its prefix.

use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::fields::{milliseconds, parse_trace_record};
use super::format::Format;
use crate::base::blocks::block_seed;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::traced_prompt::TracedPrompt;
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

/// The tokens that each hash stands for.
const BLOCK_SIZE: u32 = 512;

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
    // Equal hashes are the same block in all of the requests, so they share one scope.
    let seeds: Vec<u64> =
        request.hash_ids.iter().map(|&hash| block_seed(hash, xxh3_64(b""))).collect();
    let own_seed = xxh3_64(index.to_string().as_bytes());
    let prompt = TracedPrompt::single(request.input_length, BLOCK_SIZE, &seeds, own_seed)?;
    let start = milliseconds(&request.timestamp, "timestamp")?;
    Turn::traced(prompt, request.output_length, start)
}
