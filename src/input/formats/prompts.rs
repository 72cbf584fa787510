//! Single prompts, with a record for each.

use serde_json::Value;

use super::format::{Format, cut_into_turns};
use super::sizes::OUTPUT_KEYS;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::input::api::{default_request_points, instructions, read_messages, take_request_fields};
use crate::input::document::Document;
use crate::input::images::place_images;
use crate::input::notes::{self, Notes};
use crate::input::record::{JsonObject, Record};
use crate::input::values::{parse_if_json, text_or_json};

/// The keys that may hold the prompt, as text or as a list of messages.
const PROMPT_KEYS: [&str; 4] = ["question", "instruction", "prompt", "query"];
/// A dataset's answer is often a letter or a number, and so says nothing of how long a model's is.
const ANSWER_KEYS: [&str; 5] = ["answer", "answers", "output", "response", "completion"];

pub struct Prompts;

pub fn recognises(record: &JsonObject) -> bool {
    let mut prompts = PROMPT_KEYS.iter().filter_map(|key| record.get(*key));
    prompts.any(|prompt| prompt.is_string() || prompt[0].is_object())
}

impl Format for Prompts {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        document.read(indices[0], notes, read_record).map(Some)
    }
}

fn read_record(mut record: Record) -> Result<Conversation> {
    let has_key = record.keys().any(|key| PROMPT_KEYS.contains(&key));
    let mut messages = Vec::from_iter(instructions(&mut record, &["system", "system_prompt"]));
    match record.take_first(&PROMPT_KEYS) {
        Value::Array(items) => messages.extend(read_messages(items, &record)?),
        Value::String(text) if !text.trim().is_empty() => {
            messages.extend(history(&mut record)?);
            messages.push(question(text, &mut record));
        }
        Value::String(_) | Value::Null if has_key => {
            record.ignore_rest();
            return Ok(Conversation::default());
        }
        _ => {
            return Err(Error::input(
                "none of `question`, `instruction`, `prompt` and `query` is text",
            ));
        }
    }
    single_request(messages, &mut record)
}

/// Makes a conversation of one prompt, with whatever else its record says of the request.
pub fn single_request(mut messages: Vec<Message>, record: &mut Record) -> Result<Conversation> {
    place_images(record, &mut messages)?;
    let id = record.id(&["id", "question_id"]).unwrap_or_default();
    let points = default_request_points(&messages, true);
    let mut conversation = cut_into_turns(id, messages, &points, record.notes());
    conversation.fields = take_request_fields(record)?;
    let stated_tokens = record.tokens(&OUTPUT_KEYS)?;
    if let Some(last) = conversation.turns.last_mut() {
        last.answer_tokens = stated_tokens;
    }
    if ANSWER_KEYS.iter().any(|key| record.has(key)) {
        record.note(notes::ANSWER_UNUSED);
        record.ignore(&ANSWER_KEYS);
    }
    Ok(conversation)
}

/// Alpaca has what the instruction is about in `input`, and Dolly has it in `context`.
fn question(mut text: String, record: &mut Record) -> Message {
    for key in ["input", "context"] {
        if let Some(more) = record.text(key) {
            text = format!("{text}\n\n{more}");
        }
    }
    Message::new(Role::User, text)
}

/// The earlier exchanges, as pairs of a question and an answer, or as messages.
fn history(record: &mut Record) -> Result<Vec<Message>> {
    if !parse_if_json(record.peek("history").clone()).is_array() {
        return Ok(Vec::new());
    }
    let mut messages = Vec::new();
    for item in record.list("history")? {
        match item.as_array().map(Vec::as_slice) {
            Some([question, answer]) => messages.extend([
                Message::new(Role::User, text_or_json(question)),
                Message::new(Role::Assistant, text_or_json(answer)),
            ]),
            _ => messages
                .extend(read_messages(vec![item], record).map_err(|error| error.at("`history`"))?),
        }
    }
    Ok(messages)
}
