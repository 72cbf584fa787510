//! Writing conversations JSON and traces that read back as the same requests.

use std::io::Write;
use std::path::Path;

use serde::Serializer;
use serde_json::{Value, json};

use super::api::default_request_points;
use super::formats::TRACE_VERSION;
use super::record::JsonObject;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::files;
use crate::base::traced_prompt::TracedMessage;
use crate::base::tree::Launch;

/// Writes the conversations one at a time, so that a trace's text is never all in memory at once.
pub fn write_conversations(
    path: &Path,
    conversations: impl IntoIterator<Item = Conversation>,
) -> Result<()> {
    files::replace(path, |writer| {
        let records = conversations.into_iter().map(|tree| tree_json(tree, conversation_json));
        serde_json::Serializer::pretty(&mut *writer).collect_seq(records)?;
        writer.write_all(b"\n")
    })
}

/// Writes a line for each conversation, all of which must be traced.
pub fn write_trace(path: &Path, conversations: Vec<Conversation>) -> Result<()> {
    files::replace(path, |writer| {
        for tree in conversations {
            let mut record =
                JsonObject::from_iter([(TRACE_VERSION.0.into(), TRACE_VERSION.1.into())]);
            record.extend(tree_json(tree, trace_json));
            serde_json::to_writer(&mut *writer, &record)?;
            writer.write_all(b"\n")?;
        }
        Ok(())
    })
}

/// Nests each sub-agent's record in its parent's. A file counts turns from 1.
fn tree_json(mut tree: Conversation, stream_json: fn(Conversation) -> JsonObject) -> JsonObject {
    let start = tree.turns.first_mut().and_then(|first| first.delay.take());
    let joins = std::mem::take(&mut tree.joins);
    let launches: Vec<Launch> = tree.subagents.iter().map(|own| own.launch).collect();
    let mut records: Vec<JsonObject> = tree.into_streams().map(stream_json).collect();
    // A sub-agent comes after its parent, so it is whole by the time that it is moved there.
    for Launch { parent, overlaps } in launches.into_iter().rev() {
        let mut subagent = records.pop().expect("each launch has its stream");
        let of_parent = joins.iter().filter(|join| {
            join.awaited.stream == records.len() && join.held.stream == parent.stream
        });
        let held = of_parent.map(|join| join.held.turn).max().filter(|&turn| turn > parent.turn);
        put(&mut subagent, "after_turn", parent.turn + 1);
        put(&mut subagent, "before_turn", held.map(|turn| turn + 1));
        put(&mut subagent, "overlaps", overlaps);
        let siblings = records[parent.stream].entry("subagents").or_insert(json!([]));
        siblings.as_array_mut().expect("it is a list").insert(0, subagent.into());
    }
    put(&mut records[0], "start_sec", start.map(|start| start.as_secs_f64()));
    records.remove(0)
}

/// Beyond `id` and `messages`, a key appears only where it is needed.
fn conversation_json(conversation: Conversation) -> JsonObject {
    let Conversation { id, turns, fields, .. } = conversation;
    let each = |of_turn: fn(&Turn) -> Value| Vec::from_iter(turns.iter().map(of_turn));
    let lists = [
        ("generated_tokens", each(|turn| turn.generated_tokens.into())),
        ("delays_sec", each(|turn| turn.delay.map(|delay| delay.as_secs_f64()).into())),
        ("output_tokens", each(|turn| stated_length(turn).into())),
    ];
    let mut messages = Vec::new();
    let mut request_points = Vec::new();
    for turn in turns {
        messages.extend(turn.prompt);
        request_points.push(messages.len());
        messages.extend(turn.answer);
    }
    let are_points_usual = request_points == default_request_points(&messages, !fields.is_empty());

    let mut record = JsonObject::new();
    put(&mut record, "id", id);
    put(&mut record, "messages", json!(messages));
    record.extend(fields);
    if !are_points_usual {
        put(&mut record, "requests_after", request_points);
    }
    for (key, values) in lists {
        if !values.iter().all(Value::is_null) {
            put(&mut record, key, values);
        }
    }
    record
}

/// The length that the input states for an answer, unless its text was made to have that length.
fn stated_length(turn: &Turn) -> Option<u32> {
    let of_text = turn.answer.as_ref().and_then(|answer| answer.tokens);
    if of_text.is_some() { None } else { turn.answer_tokens }
}

fn trace_json(stream: Conversation) -> JsonObject {
    let mut record = JsonObject::new();
    put(&mut record, "id", stream.id);
    put(&mut record, "requests", Vec::from_iter(stream.turns.iter().map(request_json)));
    record
}

fn request_json(turn: &Turn) -> JsonObject {
    let traced = turn.traced_prompt.as_ref().expect("the conversation is traced");
    let mut request = JsonObject::new();
    put(&mut request, "delay_sec", turn.delay.map(|delay| delay.as_secs_f64()));
    put(&mut request, "latency_sec", turn.recorded_latency.map(|own| own.as_secs_f64()));
    put(&mut request, "input_length", traced.tokens);
    put(&mut request, "output_length", turn.answer_tokens);
    put(&mut request, "max_tokens", turn.max_tokens);
    put(&mut request, "kept", traced.kept);
    put(&mut request, "added", Vec::from_iter(traced.added.iter().map(message_json)));
    request
}

fn message_json(message: &TracedMessage) -> JsonObject {
    let runs = message.blocks.runs().iter();
    let mut record = JsonObject::new();
    put(&mut record, "role", json!(message.role));
    put(
        &mut record,
        "hashes",
        Vec::from_iter(runs.map(|run| json!([run.first_seed, run.count, run.tokens_each]))),
    );
    put(&mut record, "is_answer", message.is_answer);
    record
}

/// Null and false are left out.
fn put(record: &mut JsonObject, key: &str, value: impl Into<Value>) {
    let value = value.into();
    if !value.is_null() && value != false {
        record.insert(key.into(), value);
    }
}
