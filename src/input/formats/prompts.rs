//! Single prompts, with a record for each.

use serde_json::Value;

use super::fields::{first_id, non_blank_text};
use super::format::Format;
use super::message::{parse_messages, system_prompt};
use super::request::{default_request_points, take_request_fields};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

/// The keys that may hold the prompt, as text or as a list of messages.
const PROMPT_KEYS: [&str; 3] = ["question", "instruction", "prompt"];

pub struct Prompts;

impl Format for Prompts {
    fn name(&self) -> &'static str {
        "prompts"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        PROMPT_KEYS
            .iter()
            .filter_map(|key| record.get(*key))
            .any(|prompt| prompt.is_string() || prompt[0].is_object())
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        document.read_object(indices[0], read_record).map(Some)
    }
}

fn read_record(mut record: JsonObject) -> Result<Conversation> {
    let messages = match take_prompt(&mut record) {
        Value::Array(items) => parse_messages(items)?,
        Value::String(text) => messages_around(text, &record),
        _ => return Err(Error::input("none of `question`, `instruction` and `prompt` is text")),
    };
    let id = first_id(&record, &["id", "question_id"]);
    let points = default_request_points(&messages, true);
    let mut conversation = Conversation::cut(id, messages, &points);
    conversation.fields = take_request_fields(&mut record)?;
    Ok(conversation)
}

/// Returns the first of the prompt keys' values that is not null, or else null.
fn take_prompt(record: &mut JsonObject) -> Value {
    for key in PROMPT_KEYS {
        let prompt = record.remove(key).unwrap_or_default();
        if !prompt.is_null() {
            return prompt;
        }
    }
    Value::Null
}

/// Makes the messages for a prompt that is text. A blank prompt gives none.
fn messages_around(mut question: String, record: &JsonObject) -> Vec<Message> {
    if question.trim().is_empty() {
        return Vec::new();
    }
    // Alpaca keeps what the instruction is about in `input`.
    if let Some(input) = non_blank_text(record, "input") {
        question = format!("{question}\n\n{input}");
    }
    let question = Message::new(Role::User, question);
    match system_prompt(record, "system").or_else(|| system_prompt(record, "system_prompt")) {
        Some(system) => vec![system, question],
        None => vec![question],
    }
}
