//! WEKA's kv-cache-tester traces: a record for each conversation of a coding agent.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::fields::{id_text, parse_trace_record, seconds};
use super::format::Format;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::{Error, Result};
use crate::base::traced_prompt::TracedPrompt;
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

pub struct Weka;

#[derive(Deserialize)]
struct WekaTrace {
    #[serde(default)]
    id: Value,
    /// The tokens that each hash stands for.
    block_size: u32,
    /// If this is "global", equal hashes in two traces are the same block.
    hash_id_scope: Option<String>,
    requests: Vec<WekaEntry>,
}

/// A request, or a sub-agent with requests of its own.
#[derive(Deserialize)]
#[serde(expecting = "struct Entry")]
struct WekaEntry {
    #[serde(rename = "in")]
    input_tokens: Option<u32>,
    #[serde(rename = "out")]
    output_tokens: Option<u32>,
    #[serde(default)]
    hash_ids: Vec<i128>,
    /// A sub-agent's entries. A request has none.
    requests: Option<Vec<WekaEntry>>,
    /// When the request was sent, in seconds.
    #[serde(default, rename = "t")]
    start: Value,
    /// The seconds that passed between the previous answer and this request.
    #[serde(default)]
    think_time: Value,
    /// The seconds that the request took.
    #[serde(default)]
    api_time: Value,
}

/// This text is hashed to seed a trace's words, so any change to it changes the prompts that are
/// sent. It is written out so that renaming the type or a field does not.
impl fmt::Debug for WekaEntry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Entry")
            .field("input", &self.input_tokens)
            .field("output", &self.output_tokens)
            .field("hash_ids", &self.hash_ids)
            .field("requests", &self.requests)
            .field("t", &self.start)
            .field("think_time", &self.think_time)
            .field("api_time", &self.api_time)
            .finish()
    }
}

impl Format for Weka {
    fn name(&self) -> &'static str {
        "weka"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        record.contains_key("block_size") && record.contains_key("requests")
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        document.read_object(indices[0], read_record).map(Some)
    }
}

fn read_record(record: JsonObject) -> Result<Conversation> {
    let trace: WekaTrace = parse_trace_record(record)?;
    let trace_key = trace.content_hash().to_string();
    // Equal hashes in two traces are the same block only where the scope is global.
    let hash_scope = if trace.has_global_hashes() { "" } else { &trace_key };

    let mut requests = Vec::new();
    flatten(&trace.requests, &mut requests);
    let mut turns = Vec::new();
    let mut previous = None;
    for (index, request) in requests.into_iter().enumerate() {
        let number = index + 1;
        let request_key = format!("{trace_key} {number}");
        let turn = request
            .to_turn(previous, trace.block_size, hash_scope, &request_key)
            .map_err(|error| error.at(format!("request {number}")))?;
        turns.push(turn);
        previous = Some(request);
    }
    let id = id_text(&trace.id).unwrap_or_default();
    Ok(Conversation { id, turns, ..Conversation::default() })
}

/// Lists the requests in order. A sub-agent's requests take its place among its parent's.
fn flatten<'a>(entries: &'a [WekaEntry], requests: &mut Vec<&'a WekaEntry>) {
    for entry in entries {
        match &entry.requests {
            Some(nested) => flatten(nested, requests),
            None => requests.push(entry),
        }
    }
}

impl WekaTrace {
    fn content_hash(&self) -> u64 {
        xxh3_64(format!("{} {:?}", self.id, self.requests).as_bytes())
    }

    fn has_global_hashes(&self) -> bool {
        self.hash_id_scope.as_ref().is_some_and(|scope| scope.trim().eq_ignore_ascii_case("global"))
    }
}

impl WekaEntry {
    /// `request_key` tells this request from every other, and seeds the text that no hash covers.
    fn to_turn(
        &self,
        previous: Option<&WekaEntry>,
        block_size: u32,
        hash_scope: &str,
        request_key: &str,
    ) -> Result<Turn> {
        let (Some(input_tokens), Some(output_tokens)) = (self.input_tokens, self.output_tokens)
        else {
            return Err(Error::input("`in` or `out` is missing"));
        };
        let prompt =
            TracedPrompt::new(input_tokens, block_size, hash_scope, &self.hash_ids, request_key)?;
        Turn::traced(prompt, output_tokens, self.delay(previous)?)
    }

    /// Returns the wait after the previous answer, or a first request's time in the trace.
    fn delay(&self, previous: Option<&WekaEntry>) -> Result<Option<Duration>> {
        let start = seconds(&self.start, "t")?;
        let Some(previous) = previous else {
            return Ok(start);
        };
        let previous_latency = seconds(&previous.api_time, "api_time")?.unwrap_or_default();
        let previous_start = seconds(&previous.start, "t")?;
        if let Some(think_time) = seconds(&self.think_time, "think_time")? {
            return Ok(Some(think_time));
        }
        let (Some(start), Some(previous_start)) = (start, previous_start) else {
            return Ok(None);
        };
        Ok(Some(start.saturating_sub(previous_start + previous_latency)))
    }
}
