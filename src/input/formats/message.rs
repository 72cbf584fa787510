//! Reading messages in the OpenAI chat format, which several formats hold.

use serde_json::Value;

use super::fields::{non_blank_text, take_optional_list};
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::input::document::JsonObject;

/// Knows the names that public datasets give the roles, in any letter case.
pub fn parse_role(name: &str) -> Option<Role> {
    match name.trim().to_lowercase().as_str() {
        "system" => Some(Role::System),
        "developer" => Some(Role::Developer),
        "user" | "human" => Some(Role::User),
        "assistant" | "gpt" | "chatgpt" | "bing" | "bard" => Some(Role::Assistant),
        "tool" | "observation" => Some(Role::Tool),
        _ => None,
    }
}

/// Reads a message's `role` key.
pub fn role_of(message: &JsonObject) -> Result<Role> {
    let Some(name) = message.get("role").and_then(Value::as_str) else {
        return Err(Error::input("`role` is missing or is not text"));
    };
    parse_role(name).ok_or_else(|| {
        Error::input(format!("unknown role {name:?}"))
            .hint("the roles are system, developer, user, assistant and tool")
    })
}

/// Reads a list of messages. An error says which message it is about.
pub fn parse_messages(items: Vec<Value>) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let message =
            parse_message(item).map_err(|error| error.at(format!("message {}", index + 1)))?;
        messages.push(message);
    }
    Ok(messages)
}

/// Keeps only the keys that the API defines, because datasets put personal data in others.
pub fn parse_message(item: Value) -> Result<Message> {
    let Value::Object(mut item) = item else {
        return Err(Error::input("expected an object with `role` and `content`"));
    };
    let role = role_of(&item)?;
    let name = non_empty_text(&item, "name");
    let tool_call_id = non_empty_text(&item, "tool_call_id");
    let reasoning_content = non_empty_text(&item, "reasoning_content");
    let tool_calls = take_optional_list(&mut item, "tool_calls")?;
    let content = match item.remove("content").unwrap_or_default() {
        Value::String(text) => Value::String(text),
        Value::Array(parts) => parts.into_iter().map(without_nulls).collect(),
        Value::Null if !tool_calls.is_empty() => Value::Null,
        Value::Null if reasoning_content.is_some() => "".into(),
        Value::Null => return Err(Error::input("`content` is missing or null")),
        _ => return Err(Error::input("`content` must be text or a list of parts")),
    };
    Ok(Message { name, tool_calls, tool_call_id, reasoning_content, ..Message::new(role, content) })
}

/// Reads a system prompt that a record holds under a key of its own, and not as a message.
pub fn system_prompt(record: &JsonObject, key: &str) -> Option<Message> {
    let text = non_blank_text(record, key)?;
    Some(Message::new(Role::System, text))
}

fn non_empty_text(message: &JsonObject, key: &str) -> Option<String> {
    let text = message.get(key)?.as_str()?;
    if text.is_empty() { None } else { Some(text.to_owned()) }
}

/// Removes a content part's null fields, because Parquet gives every part the keys of all parts.
fn without_nulls(mut part: Value) -> Value {
    if let Value::Object(fields) = &mut part {
        fields.retain(|_, value| !value.is_null());
    }
    part
}
