//! Reading a recorded reply: its answer, and the server's counts.

use serde_json::{Value, json};

use super::messages::MessageList;
use super::stream::whole_reply;
use crate::base::conversation::{Message, Role};
use crate::input::notes::Notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::{id_text, normalize_numbers};

#[derive(Clone, Copy, Default)]
pub struct RecordedUsage {
    /// The whole prompt, with what was cached.
    pub input: Option<u32>,
    pub cached: Option<u32>,
    pub output: Option<u32>,
}

#[derive(Default)]
pub struct RecordedReply {
    /// A later request may name it in place of its history.
    pub id: Option<String>,
    pub answer: Option<Message>,
    pub usage: RecordedUsage,
    pub is_error: bool,
}

impl RecordedUsage {
    pub fn read(usage: &Value) -> Self {
        let count = |pointers: &[&str]| {
            let mut values = pointers.iter().filter_map(|pointer| usage.pointer(pointer));
            values.find_map(|value| u32::try_from(normalize_numbers(value.clone()).as_u64()?).ok())
        };
        // Anthropic leaves both of these out of `input_tokens`.
        let read = count(&["/cache_read_input_tokens"]);
        let written = count(&["/cache_creation_input_tokens"]);
        let of_cache = read.unwrap_or(0).saturating_add(written.unwrap_or(0));
        let input = count(&["/input_tokens"]).map(|tokens| tokens.saturating_add(of_cache));
        Self {
            input: count(&["/prompt_tokens"]).or(input).filter(|&tokens| tokens > 0),
            cached: read.or(count(&["/cached_input_tokens", "/cached_tokens"])),
            // A log has a count of 0 where it does not know.
            output: count(&["/completion_tokens", "/output_tokens"]).filter(|&tokens| tokens > 0),
        }
    }
}

impl RecordedReply {
    /// Takes a reply of any API: whole, as the text of its stream, or only its messages or its text.
    pub fn read(reply: Value) -> Self {
        let reply = match reply {
            Value::String(text) => {
                whole_reply(text.as_bytes()).filter(is_of_api).unwrap_or(text.into())
            }
            other => other,
        };
        let mut read = Self {
            id: id_text(&reply["id"]),
            usage: RecordedUsage::read(&reply["usage"]),
            is_error: is_error(&reply["error"]),
            answer: None,
        };
        // The answer is never sent, so whatever is left out of it changes no request.
        let notes = Notes::default();
        let mut list = MessageList::default();
        if list.add_all(items_of(reply), &Record::new(JsonObject::new(), &notes)).is_ok() {
            read.answer = list.messages.into_iter().find(|message| message.role == Role::Assistant);
        }
        read
    }
}

/// Logs also write the field empty.
pub fn is_error(field: &Value) -> bool {
    field.as_str().is_some_and(|text| !text.is_empty())
        || field.as_object().is_some_and(|own| !own.is_empty())
}

/// The text of an answer may be JSON too.
fn is_of_api(reply: &Value) -> bool {
    let has = |key: &str| !reply[key].is_null();
    ["choices", "usage", "role", "object"].into_iter().any(has)
        || reply["output"][0]["type"].is_string()
        || reply["error"]["message"].is_string()
        || reply[0]["role"].is_string()
        || *reply == json!({})
}

fn items_of(mut reply: Value) -> Vec<Value> {
    let of_text = |text: Value| vec![json!({"role": "assistant", "content": text})];
    if let Some(choice) = reply.pointer_mut("/choices/0") {
        return match choice.get_mut("message") {
            Some(message) => vec![message.take()],
            None => of_text(choice["text"].clone()),
        };
    }
    match reply {
        Value::String(ref text) if !text.is_empty() => of_text(reply),
        Value::Array(items) => items,
        Value::Object(mut fields) => match fields.shift_remove("output") {
            Some(Value::Array(items)) => items,
            _ => {
                fields.entry("role").or_insert("assistant".into());
                vec![fields.into()]
            }
        },
        _ => Vec::new(),
    }
}
