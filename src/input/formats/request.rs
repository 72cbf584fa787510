//! What a record says of its requests: their fields, and where in its messages they are sent.

use serde_json::{Value, json};

use super::fields::{normalize_numbers, take_optional_list};
use crate::base::conversation::{Message, Role, request_points};
use crate::base::error::{Error, Result};
use crate::input::document::JsonObject;

/// The numeric request fields that a record may set.
const NUMBER_FIELDS: [&str; 13] = [
    "n",
    "max_tokens",
    "max_completion_tokens",
    "min_tokens",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "top_logprobs",
];
/// The request fields that a record may set, and that are sent unchecked.
const OTHER_FIELDS: [&str; 8] = [
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "stop",
    "stop_token_ids",
    "logprobs",
    "ignore_eos",
    "reasoning_effort",
];

/// Removes a record's tools and known request fields. Any other key is left behind.
pub fn take_request_fields(record: &mut JsonObject) -> Result<JsonObject> {
    let mut fields = take_tools_field(record)?;
    for name in NUMBER_FIELDS {
        if let Some(value) = take_unless_null(record, name) {
            let number = normalize_numbers(value);
            if !number.is_number() {
                return Err(Error::input(format!("`{name}` is not a number")));
            }
            fields.insert(name.into(), number);
        }
    }
    for name in OTHER_FIELDS {
        if let Some(value) = take_unless_null(record, name) {
            fields.insert(name.into(), value);
        }
    }
    Ok(fields)
}

fn take_unless_null(record: &mut JsonObject, key: &str) -> Option<Value> {
    record.remove(key).filter(|value| !value.is_null())
}

/// Returns request fields that hold the record's `tools`, or no fields if it has none.
pub fn take_tools_field(record: &mut JsonObject) -> Result<JsonObject> {
    let tools = take_optional_list(record, "tools")?;
    let mut fields = JsonObject::new();
    if !tools.is_empty() {
        fields.insert("tools".to_owned(), tools.into_iter().map(wrap_bare_function).collect());
    }
    Ok(fields)
}

/// Some datasets list bare functions, which the API wants wrapped.
fn wrap_bare_function(tool: Value) -> Value {
    if tool.get("name").is_some() && tool.get("type").is_none() {
        json!({"type": "function", "function": tool})
    } else {
        tool
    }
}

/// The counts of messages after which a request is sent, for a record that doesn't state them. A
/// whole request that has no final answer is sent once, as it stands.
pub fn default_request_points(messages: &[Message], is_whole_request: bool) -> Vec<usize> {
    let ends_unanswered = messages.last().is_some_and(|last| last.role != Role::Assistant);
    if is_whole_request && ends_unanswered {
        vec![messages.len()]
    } else {
        request_points(messages)
    }
}
