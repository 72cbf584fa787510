//! What a record says of its requests: their fields, and where in its messages they are sent.

use serde_json::{Value, json};

use crate::base::conversation::{Message, Role, request_points};
use crate::base::error::{Error, Result};
use crate::input::notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::{normalize_numbers, parse_if_json};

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
const OTHER_FIELDS: [&str; 12] = [
    "parallel_tool_calls",
    "response_format",
    "stop",
    "stop_token_ids",
    "logprobs",
    "ignore_eos",
    "reasoning_effort",
    "logit_bias",
    "chat_template_kwargs",
    "add_generation_prompt",
    "continue_final_message",
    "structured_outputs",
];

/// Takes a record's tools and known request fields, and gives them the names of OpenAI's chat API.
pub fn take_request_fields(record: &mut Record) -> Result<JsonObject> {
    let mut fields = take_tools_field(record)?;
    for name in NUMBER_FIELDS {
        let key =
            if name == "max_tokens" { record.first_of(&[name, "max_output_tokens"]) } else { name };
        match normalize_numbers(record.take(key)) {
            Value::Null => {}
            number @ Value::Number(_) => {
                fields.insert(name.into(), number);
            }
            _ => return Err(Error::input(format!("`{key}` is not a number"))),
        }
    }
    if record.peek("tool_choice")["disable_parallel_tool_use"] == true {
        fields.insert("parallel_tool_calls".into(), false.into());
    }
    let choice = tool_choice(record.take_first(&["tool_choice", "function_call"]));
    // Servers refuse a choice without tools.
    if fields.contains_key("tools") || choice == "none" {
        fields.insert("tool_choice".into(), choice);
    }
    fields.insert("stop".into(), record.take("stop_sequences"));
    if record.peek("reasoning").is_object() {
        fields.insert("reasoning_effort".into(), record.take("reasoning")["effort"].take());
    }
    if record.peek("text").is_object() {
        fields.insert(
            "response_format".into(),
            response_format(record.take("text")["format"].take()),
        );
    }
    if record.peek("output_format")["schema"].is_object() {
        let schema = json!({"name": "output", "schema": record.take("output_format")["schema"]});
        fields.insert(
            "response_format".into(),
            json!({"type": "json_schema", "json_schema": schema}),
        );
    }
    fields.retain(|_, value| !value.is_null());
    for name in OTHER_FIELDS {
        if record.has(name) {
            fields.insert(name.into(), record.take(name));
        }
    }
    Ok(fields)
}

/// Returns request fields that hold the record's `tools`, or no fields if it has none.
pub fn take_tools_field(record: &mut Record) -> Result<JsonObject> {
    let mut tools = Vec::new();
    for tool in record.optional_list(record.first_of(&["tools", "functions"]))? {
        match chat_tool(parse_if_json(tool)) {
            Some(tool) => tools.push(tool),
            None => record.note(notes::VENDORS_TOOL),
        }
    }
    let mut fields = JsonObject::new();
    if !tools.is_empty() {
        fields.insert("tools".to_owned(), tools.into());
    }
    Ok(fields)
}

/// Returns None for a tool that a vendor runs itself, whose definition only the vendor has.
fn chat_tool(tool: Value) -> Option<Value> {
    let Value::Object(mut fields) = tool else { return Some(tool) };
    fields.retain(|key, value| !value.is_null() && key != "cache_control");
    if fields.contains_key("function") {
        return Some(fields.into());
    }
    let kind = fields.shift_remove("type").unwrap_or("function".into());
    // The schema keeps its place, since a chat template writes the keys in their order.
    if let Some(place) = fields.keys().position(|key| key == "input_schema") {
        let schema = fields.shift_remove("input_schema")?;
        fields.shift_insert(place, "parameters".into(), schema);
    } else if kind == "custom" {
        // Chat has no tool that takes bare text.
        fields.shift_remove("format");
        let schema = json!({"type": "object", "properties": {"input": {"type": "string"}}});
        fields.insert("parameters".into(), schema);
    } else if kind != "function" {
        return None;
    }
    Some(json!({"type": "function", "function": fields}))
}

fn tool_choice(choice: Value) -> Value {
    match (choice["type"].as_str(), choice["name"].as_str()) {
        (_, Some(name)) => json!({"type": "function", "function": {"name": name}}),
        (Some("any"), _) => "required".into(),
        (Some(mode @ ("auto" | "none")), _) => mode.into(),
        _ => choice,
    }
}

/// The Responses API has a schema beside its type, and chat has it one level down.
fn response_format(mut format: Value) -> Value {
    match format.as_object_mut().and_then(|fields| fields.shift_remove("type")) {
        Some(kind) if kind == "json_schema" => json!({"type": kind, "json_schema": format}),
        Some(kind) if kind != "text" => json!({"type": kind}),
        _ => Value::Null,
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
