//! Reading the parts of a request's body that the APIs have in common.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use crate::sim::request::{SimMessage, SimRequest};

const MAX_CHOICES: u32 = 128;

/// Reads everything but the prompt, which is left empty.
pub fn options(body: &Value) -> Result<SimRequest, String> {
    let choices = whole_number(body, "n")?.unwrap_or(1).clamp(1, MAX_CHOICES);
    let min_tokens = whole_number(body, "min_tokens")?;
    let max_completion_tokens = whole_number(body, "max_completion_tokens")?;
    let max_tokens = whole_number(body, "max_tokens")?;
    let salt = match body["cache_salt"].as_str() {
        Some(salt) => xxh3_64(salt.as_bytes()),
        None => 0,
    };
    Ok(SimRequest {
        model: body["model"].as_str().unwrap_or("sim").to_owned(),
        choices: choices as usize,
        min_tokens,
        max_tokens: max_completion_tokens.or(max_tokens),
        stream: body["stream"] == true,
        wants_usage: body["stream_options"]["include_usage"] == true,
        wants_tiers: body["return_cached_tokens_details"] == true,
        salt,
        ..SimRequest::default()
    })
}

/// Returns None if the key is absent or null.
pub fn whole_number(body: &Value, key: &str) -> Result<Option<u32>, String> {
    let value = &body[key];
    if value.is_null() {
        return Ok(None);
    }
    if let Some(number) = value.as_u64()
        && let Ok(number) = u32::try_from(number)
    {
        return Ok(Some(number));
    }
    Err(format!("{key} must be a whole number"))
}

pub fn messages(list: &Value) -> Result<Vec<SimMessage>, String> {
    let items = match list.as_array() {
        Some(items) if !items.is_empty() => items,
        _ => return Err("messages must be a list of at least one".into()),
    };
    let mut messages = Vec::new();
    for item in items {
        let Some(role) = item["role"].as_str() else {
            return Err("a message has no role".into());
        };
        let text = content_text(&item["content"]) + &content_text(&item["tool_calls"]);
        messages.push(SimMessage { role: role.to_owned(), text });
    }
    Ok(messages)
}

/// Flattens content to text. A part that is not text counts as its JSON, so that different parts
/// make different prompts.
pub fn content_text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(content_text).collect(),
        part => match part["text"].as_str() {
            Some(text) => text.to_owned(),
            None => part.to_string(),
        },
    }
}
