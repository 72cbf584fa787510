//! Telling a log of requests from a dataset of conversations.

use serde_json::Value;

use super::envelope::{BODY_KEYS, is_body};
use super::otel;
use crate::input::document::Document;
use crate::input::formats::has_dataset_key;
use crate::input::record::JsonObject;
use crate::input::values::parse_if_json;

/// A request that ends on a question and has one of these keys was sent as it stands.
const SIGNS_OF_REQUEST: [&str; 7] =
    ["model", "stream", "timestamp", "response", "session_id", "output_length", "startTime"];
const RESPONSES_FIELDS: [&str; 10] = [
    "instructions",
    "max_output_tokens",
    "previous_response_id",
    "tools",
    "temperature",
    "reasoning",
    "store",
    "stream",
    "text",
    "timestamp",
];
/// A busy server's log may have this many requests before any conversation's second.
const MOST_COMPARED: usize = 500;

/// Whether the record can be read as a part of a log.
pub fn holds_requests(record: &JsonObject) -> bool {
    is_container(record)
        || ["messages", "input", "prompt"].iter().any(|key| record.contains_key(*key))
}

/// Whether the record, which is among the `first_records`, shows that the document is a log.
pub fn is_log(record: &JsonObject, first_records: &[JsonObject], document: &Document) -> bool {
    let has = |key: &str| record.get(key).is_some_and(|value| !value.is_null());
    if is_container(record) {
        return true;
    }
    if !has("messages") {
        // Datasets have an `input` too, and the `model` that answered it.
        let is_of_responses = has("input")
            && !has_dataset_key(&has)
            && has("model")
            && (record.len() == 2 || RESPONSES_FIELDS.into_iter().any(has));
        return is_of_responses || (has("prompt") && has("model") && has("stream"));
    }
    // A dataset's conversations end on their answers.
    let num_open = first_records.iter().filter(|own| open_messages(own).is_some()).count();
    if has("requests_after") || has("subagents") || 2 * num_open <= first_records.len() {
        return false;
    }
    // `convert` writes a list of records with ids, which are separate conversations however alike.
    let may_be_converted = document.is_list() && has("id");
    SIGNS_OF_REQUEST.into_iter().any(has) || (!may_be_converted && has_extension(document))
}

fn is_container(record: &JsonObject) -> bool {
    let field = |key: &str| record.get(key).unwrap_or(&Value::Null);
    let is_litellm = record.contains_key("call_type") && record.contains_key("startTime");
    let is_batch = record.contains_key("custom_id") && record.contains_key("body");
    is_litellm
        || is_batch
        || field("log")["entries"].is_array()
        || field("requests")[0]["params"].is_object()
        || otel::recognises(&field)
        || BODY_KEYS.iter().any(|key| record.get(*key).is_some_and(is_body))
}

/// The record's messages, if they end on something that awaits an answer.
fn open_messages(record: &JsonObject) -> Option<Vec<Value>> {
    let Value::Array(messages) = parse_if_json(record.get("messages")?.clone()) else {
        return None;
    };
    let role = messages.last()?["role"].as_str()?;
    if role.eq_ignore_ascii_case("assistant") { None } else { Some(messages) }
}

/// Whether a record holds an earlier one's messages, and then an answer and more.
fn has_extension(document: &Document) -> bool {
    let mut earlier: Vec<Vec<Value>> = Vec::new();
    for index in 0..document.len().min(MOST_COMPARED) {
        let Some(mut messages) = document.peek(index).ok().as_ref().and_then(open_messages) else {
            continue;
        };
        // The system prompt may differ from one request to the next.
        messages.retain(|message| message["role"] != "system");
        let is_extended = |own: &Vec<Value>| {
            messages.starts_with(own)
                && messages.get(own.len()).is_some_and(|next| next["role"] == "assistant")
        };
        if earlier.iter().any(is_extended) {
            return true;
        }
        earlier.push(messages);
    }
    false
}
