//! Mending chats that were collected from the web, with every irregularity that brings.

use serde_json::{Value, json};

use super::format::cut_into_turns;
use crate::base::conversation::{Conversation, Message, Role, request_points};
use crate::base::error::Result;
use crate::input::api::{instructions, parse_role, read_messages};
use crate::input::images::place_images;
use crate::input::notes::{self, InputNote};
use crate::input::record::Record;

/// An item may hold a question and its answer, under one of these pairs of keys.
const PAIRS: [[&str; 2]; 4] =
    [["human", "assistant"], ["user", "assistant"], ["input", "output"], ["question", "answer"]];

/// A message as a scraped dataset has it, before any check.
#[derive(PartialEq)]
pub struct ScrapedMessage {
    /// The dataset's name for the role, in lower case.
    pub speaker: String,
    pub content: Value,
}

impl ScrapedMessage {
    /// Takes the speakers and the contents out of the items of a chat, and nothing else.
    pub fn from_items(items: Vec<Value>, parent: &Record) -> Vec<Self> {
        let said =
            |speaker: &str, content| Self { speaker: speaker.trim().to_lowercase(), content };
        let mut chat = Vec::new();
        for item in items {
            let Ok(mut item) = parent.child(item) else {
                chat.push(said("", Value::Null));
                continue;
            };
            let speaker = item.take_first(&["from", "role"]);
            match PAIRS.iter().find(|[question, _]| speaker.is_null() && item.has(question)) {
                Some([question, answer]) => {
                    chat.extend(item.text("system").map(|text| said("system", text.into())));
                    chat.push(said("user", item.take(question)));
                    chat.push(said("assistant", item.take(answer)));
                }
                None => chat.push(said(
                    speaker.as_str().unwrap_or(""),
                    item.take_first(&["value", "content"]),
                )),
            }
        }
        chat
    }

    /// Converts to the API's messages, or says why the conversation must be skipped.
    pub fn into_messages(self, parent: &Record) -> std::result::Result<Vec<Message>, InputNote> {
        let role = parse_role(&self.speaker).ok_or(notes::UNKNOWN_ROLE)?;
        let text = match self.content {
            Value::String(text) => text,
            Value::Array(parts) if parts.iter().all(|part| part["type"].is_string()) => {
                let item = json!({"role": role, "content": parts});
                return read_messages(vec![item], parent).map_err(|_| notes::NOT_TEXT);
            }
            Value::Null => String::new(),
            Value::Number(number) => number.to_string(),
            _ => return Err(notes::NOT_TEXT),
        };
        Ok(vec![Message::new(role, text)])
    }
}

/// Converts and mends a chat. It returns None, with a note of why, if a message can't be read.
pub fn to_conversation(
    id: Option<String>,
    chat: Vec<ScrapedMessage>,
    record: &mut Record,
) -> Result<Option<Conversation>> {
    let mut messages = Vec::new();
    for scraped in chat {
        match scraped.into_messages(record) {
            Ok(own) => messages.extend(own),
            Err(reason) => {
                record.note(reason);
                return Ok(None);
            }
        }
    }
    mend(id.unwrap_or_default(), messages, record).map(Some)
}

/// Makes the sides take turns, starting with a question, as chat templates demand. The record's
/// system prompt and images go into the conversation too.
pub fn mend(id: String, mut messages: Vec<Message>, record: &mut Record) -> Result<Conversation> {
    messages.splice(..0, instructions(record, &["system", "system_prompt"]));
    let mut kept: Vec<Message> = Vec::new();
    let mut has_question = false;
    for message in messages {
        if is_empty(&message) {
            record.note(notes::EMPTY_MESSAGE);
        } else if !has_question && matches!(message.role, Role::Assistant | Role::Tool) {
            record.note(notes::LEADING_ANSWER);
        } else if let Some(previous) = kept.last_mut()
            && can_merge(previous, &message)
        {
            record.note(notes::SAME_SIDE);
            merge(previous, message);
        } else {
            if message.role == Role::User {
                has_question = true;
            }
            kept.push(message);
        }
    }
    place_images(record, &mut kept)?;
    let points = request_points(&kept);
    Ok(cut_into_turns(id, kept, &points, record.notes()))
}

/// A tool's result never counts as empty, because its call needs a result.
fn is_empty(message: &Message) -> bool {
    message.role != Role::Tool && !has_parts(message) && message.generated_text().trim().is_empty()
}

fn has_parts(message: &Message) -> bool {
    message.content.as_array().is_some_and(|parts| !parts.is_empty())
}

/// Tool results stay apart because each answers its own call, and lists of parts because only
/// their text would survive.
fn can_merge(previous: &Message, next: &Message) -> bool {
    previous.role == next.role
        && previous.role != Role::Tool
        && !previous.content.is_array()
        && !has_parts(next)
}

fn merge(previous: &mut Message, next: Message) {
    previous.content = joined(&previous.text(), &next.text()).into();
    if let Some(reasoning) = &next.reasoning_content {
        let earlier = previous.reasoning_content.take().unwrap_or_default();
        previous.reasoning_content = Some(joined(&earlier, reasoning));
    }
    previous.thinking_blocks.extend(next.thinking_blocks);
    previous.tool_calls.extend(next.tool_calls);
}

/// Puts a blank line between two texts, unless one is empty.
fn joined(first: &str, second: &str) -> String {
    let separator = if first.is_empty() || second.is_empty() { "" } else { "\n\n" };
    format!("{first}{separator}{second}")
}
