//! What several formats share: a message, a role's spellings, and a request's own fields.

use serde_json::{Value, json};

use super::{Record, take_optional_list, with_whole_numbers};
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};

/// What a record may say of its own request. Any other key is left behind.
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

pub fn role(spelled: &str) -> Option<Role> {
    Some(match spelled.trim().to_lowercase().as_str() {
        "system" => Role::System,
        "developer" => Role::Developer,
        "user" | "human" => Role::User,
        "assistant" | "gpt" | "chatgpt" | "bing" | "bard" => Role::Assistant,
        "tool" | "observation" => Role::Tool,
        _ => return None,
    })
}

pub fn role_in(record: &Record) -> Result<Role> {
    let spelled = record
        .get("role")
        .and_then(Value::as_str)
        .ok_or_else(|| Error::input("`role` is missing or is not text"))?;
    role(spelled).ok_or_else(|| {
        Error::input(format!("unknown role {spelled:?}"))
            .hint("the roles are system, developer, user, assistant and tool")
    })
}

/// Keeps only the keys of the API: datasets put personal data in others.
pub fn message(item: Value) -> Result<Message> {
    let Value::Object(mut item) = item else {
        return Err(Error::input("expected an object with `role` and `content`"));
    };
    let role = role_in(&item)?;
    let text_of = |key| {
        item.get(key).and_then(Value::as_str).filter(|text| !text.is_empty()).map(str::to_owned)
    };
    let (name, tool_call_id, reasoning_content) =
        (text_of("name"), text_of("tool_call_id"), text_of("reasoning_content"));
    let tool_calls = take_optional_list(&mut item, "tool_calls")?;
    let content = match item.remove("content").unwrap_or_default() {
        text @ Value::String(_) => text,
        Value::Array(parts) => parts.into_iter().map(without_nulls).collect(),
        Value::Null if !tool_calls.is_empty() => Value::Null,
        Value::Null if reasoning_content.is_some() => "".into(),
        Value::Null => return Err(Error::input("`content` is missing or null")),
        _ => return Err(Error::input("`content` must be text or a list of parts")),
    };
    Ok(Message { name, tool_calls, tool_call_id, reasoning_content, ..Message::new(role, content) })
}

pub fn messages(items: Vec<Value>) -> Result<Vec<Message>> {
    let numbered = items.into_iter().zip(1..);
    numbered
        .map(|(item, number)| message(item).map_err(|error| error.at(format!("message {number}"))))
        .collect()
}

/// Parquet gives every part the keys of all parts.
fn without_nulls(mut part: Value) -> Value {
    if let Value::Object(fields) = &mut part {
        fields.retain(|_, value| !value.is_null());
    }
    part
}

pub fn request_fields(record: &mut Record) -> Result<Record> {
    let mut fields = tools(record)?;
    for name in NUMBER_FIELDS.into_iter().chain(OTHER_FIELDS) {
        let Some(mut value) = record.remove(name).filter(|value| !value.is_null()) else {
            continue;
        };
        if NUMBER_FIELDS.contains(&name) {
            value = Some(with_whole_numbers(value))
                .filter(Value::is_number)
                .ok_or_else(|| Error::input(format!("`{name}` is not a number")))?;
        }
        fields.insert(name.into(), value);
    }
    Ok(fields)
}

/// The field `tools`, if the record has any. Some sets list bare functions.
pub fn tools(record: &mut Record) -> Result<Record> {
    let wrapped = |tool: Value| {
        if tool.get("name").is_some() && tool.get("type").is_none() {
            json!({"type": "function", "function": tool})
        } else {
            tool
        }
    };
    let tools: Vec<Value> = take_optional_list(record, "tools")?.into_iter().map(wrapped).collect();
    Ok((!tools.is_empty()).then(|| ("tools".to_owned(), tools.into())).into_iter().collect())
}

/// A system prompt that is a key of the record.
pub fn system_in(record: &Record, key: &str) -> Option<Message> {
    record
        .get(key)?
        .as_str()
        .filter(|text| !text.trim().is_empty())
        .map(|text| Message::new(Role::System, text))
}
