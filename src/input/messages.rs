//! Conversations JSON: records of `id` and `messages` in the OpenAI chat format.
//!
//! Messages are taken as they stand, so that a saved run replays with the same history.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Collector, Document, Format, id_text, positional_id};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::files;

pub struct Messages;

impl Format for Messages {
    fn name(&self) -> &'static str {
        "conversations"
    }

    fn recognises(&self, record: &Map<String, Value>) -> bool {
        record.contains_key("messages")
    }

    fn read(&self, document: &Document, into: &mut Collector) -> Result<()> {
        for index in 0..document.len() {
            if into.is_full() {
                break;
            }
            let conversation = conversation(document.object(index)?, index);
            into.add(conversation.map_err(|error| error.at(document.place(index)))?);
        }
        Ok(())
    }
}

fn conversation(mut record: Map<String, Value>, index: usize) -> Result<Conversation> {
    let Some(Value::Array(items)) = record.remove("messages") else {
        return Err(Error::usage("`messages` is missing or is not a list"));
    };
    let numbered = items.into_iter().zip(1..);
    let messages = numbered
        .map(|(item, number)| message(item).map_err(|error| error.at(format!("message {number}"))))
        .collect::<Result<_>>()?;
    let id = record.get("id").and_then(id_text).unwrap_or_else(|| positional_id(index));
    let mut conversation = Conversation::from_messages(id, messages);
    let lengths = record.get("generated_tokens").and_then(Value::as_array).into_iter().flatten();
    for (turn, length) in conversation.turns.iter_mut().zip(lengths) {
        turn.generated_tokens = length.as_u64().and_then(|length| length.try_into().ok());
    }
    Ok(conversation)
}

/// Keeps only the keys of the API: datasets put personal data in others.
fn message(item: Value) -> Result<Message> {
    let Value::Object(mut item) = item else {
        return Err(Error::usage("expected an object with `role` and `content`"));
    };
    let text_of = |key| item.get(key).and_then(Value::as_str).map(str::to_owned);
    let (name, tool_call_id) = (text_of("name"), text_of("tool_call_id"));
    let spelled =
        text_of("role").ok_or_else(|| Error::usage("`role` is missing or is not text"))?;
    let role: Role =
        serde_json::from_value(spelled.trim().to_lowercase().into()).map_err(|_| {
            Error::usage(format!("unknown role {spelled:?}"))
                .hint("the roles are system, developer, user, assistant and tool")
        })?;
    let tool_calls = match item.remove("tool_calls") {
        Some(Value::Array(calls)) => calls,
        _ => Vec::new(),
    };
    let content = item.remove("content").unwrap_or_default();
    match content {
        Value::String(_) | Value::Array(_) => {}
        Value::Null if !tool_calls.is_empty() => {}
        Value::Null => return Err(Error::usage("`content` is missing or null")),
        _ => return Err(Error::usage("`content` must be text or a list of parts")),
    }
    Ok(Message { name, tool_calls, tool_call_id, ..Message::new(role, content) })
}

#[derive(Serialize)]
struct Saved<'a> {
    id: &'a str,
    messages: Vec<&'a Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    generated_tokens: Vec<Option<u32>>,
}

pub fn write(path: &Path, conversations: &[Conversation]) -> Result<()> {
    let saved = conversations.iter().map(|conversation| {
        let mut lengths: Vec<_> =
            conversation.turns.iter().map(|turn| turn.generated_tokens).collect();
        if lengths.iter().all(Option::is_none) {
            lengths.clear();
        }
        Saved {
            id: &conversation.id,
            messages: conversation.messages().collect(),
            generated_tokens: lengths,
        }
    });
    files::replace_with_json(path, &saved.collect::<Vec<_>>())
}
