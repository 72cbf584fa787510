//! WEKA's kv-cache-tester traces: a record for each conversation of a coding agent.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{Document, Format, Notes, Record, id_text, numbers_of, span};
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::{Error, Result};
use crate::base::traced_prompt::TracedPrompt;

pub struct Weka;

#[derive(Deserialize)]
struct Trace {
    #[serde(default)]
    id: Value,
    block_size: u32,
    hash_id_scope: Option<String>,
    requests: Vec<Entry>,
}

/// A request, or a sub-agent with requests of its own.
#[derive(Debug, Deserialize)]
struct Entry {
    #[serde(rename = "in")]
    input: Option<u32>,
    #[serde(rename = "out")]
    output: Option<u32>,
    #[serde(default)]
    hash_ids: Vec<i128>,
    requests: Option<Vec<Entry>>,
    #[serde(default)]
    t: Value,
    #[serde(default)]
    think_time: Value,
    #[serde(default)]
    api_time: Value,
}

impl Format for Weka {
    fn name(&self) -> &'static str {
        "weka"
    }

    fn recognises(&self, record: &Record) -> bool {
        record.contains_key("block_size") && record.contains_key("requests")
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let trace: Trace = numbers_of(document, records[0])?;
        // Equal numbers in two traces are the same block only where the scope is global.
        let own_scope =
            xxh3_64(format!("{} {:?}", trace.id, trace.requests).as_bytes()).to_string();
        let is_global =
            trace.hash_id_scope.is_some_and(|scope| scope.trim().eq_ignore_ascii_case("global"));
        let mut requests = Vec::new();
        flatten(&trace.requests, &mut requests);

        let turn = |(entry, number): (&Entry, usize)| {
            let turn = entry
                .input
                .zip(entry.output)
                .ok_or_else(|| Error::input("`in` or `out` is missing"))
                .and_then(|(input, output)| {
                    let scope = if is_global { "" } else { &own_scope };
                    Ok(Turn::traced(
                        TracedPrompt::new(
                            input,
                            trace.block_size,
                            scope,
                            &entry.hash_ids,
                            &format!("{own_scope} {number}"),
                        )?,
                        output,
                        entry.delay(number.checked_sub(2).map(|before| requests[before]))?,
                    ))
                });
            turn.map_err(|error| {
                error.at(format!("request {number}")).at(document.place(records[0]))
            })
        };
        let turns = requests.iter().copied().zip(1..).map(turn).collect::<Result<_>>()?;
        Ok(Some(Conversation {
            id: id_text(&trace.id).unwrap_or_default(),
            turns,
            ..Conversation::default()
        }))
    }
}

impl Entry {
    fn delay(&self, before: Option<&Entry>) -> Result<Option<Duration>> {
        let start = span(&self.t, "t", 1.0)?;
        let Some(before) = before else { return Ok(start) };
        let took = span(&before.api_time, "api_time", 1.0)?.unwrap_or_default();
        let since_end = start
            .zip(span(&before.t, "t", 1.0)?)
            .map(|(start, earlier)| start.saturating_sub(earlier + took));
        Ok(span(&self.think_time, "think_time", 1.0)?.or(since_end))
    }
}

/// A sub-agent's requests take its place among its parent's.
fn flatten<'a>(entries: &'a [Entry], requests: &mut Vec<&'a Entry>) {
    for entry in entries {
        match &entry.requests {
            Some(nested) => flatten(nested, requests),
            None => requests.push(entry),
        }
    }
}
