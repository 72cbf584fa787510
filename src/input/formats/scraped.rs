//! Mending chats that were collected from the web, with every irregularity that brings.

use serde_json::Value;

use super::message::parse_role;
use crate::base::conversation::{Conversation, Message, Role};
use crate::input::notes::{self, InputNote, Notes};

/// A message as a scraped dataset has it, before any check.
#[derive(PartialEq)]
pub struct ScrapedMessage {
    /// The dataset's name for the role, in lower case.
    pub speaker: String,
    pub content: Value,
}

impl ScrapedMessage {
    /// Takes the speaker and the content out of an item of a chat, and nothing else.
    pub fn from_item(mut item: Value) -> Self {
        let speaker = take_first(&mut item, ["from", "role"]);
        Self {
            speaker: speaker.as_str().unwrap_or("").trim().to_lowercase(),
            content: take_first(&mut item, ["value", "content"]),
        }
    }

    /// Converts to the API's message, or says why the conversation must be skipped.
    pub fn into_message(self) -> Result<Message, InputNote> {
        let role = parse_role(&self.speaker).ok_or(notes::UNKNOWN_ROLE)?;
        match self.content {
            Value::String(text) => Ok(Message::new(role, text)),
            Value::Array(parts) if parts.iter().all(|part| part["type"].is_string()) => {
                Ok(Message::new(role, parts))
            }
            Value::Null => Ok(Message::new(role, "")),
            Value::Number(number) => Ok(Message::new(role, number.to_string())),
            _ => Err(notes::NOT_TEXT),
        }
    }
}

/// Takes the value of the first key that the item has, or else returns null.
fn take_first(item: &mut Value, keys: [&str; 2]) -> Value {
    for key in keys {
        if let Some(value) = item.get_mut(key) {
            return value.take();
        }
    }
    Value::Null
}

/// Converts and mends a chat. It returns None, with a note of why, if a message can't be read.
pub fn to_conversation(
    id: String,
    chat: impl IntoIterator<Item = ScrapedMessage>,
    notes: &mut Notes,
) -> Option<Conversation> {
    match chat.into_iter().map(ScrapedMessage::into_message).collect() {
        Ok(messages) => Some(mend(id, messages, notes)),
        Err(reason) => {
            notes.add(reason);
            None
        }
    }
}

/// Makes the sides take turns, starting with a question, as chat templates demand.
pub fn mend(id: String, messages: Vec<Message>, notes: &mut Notes) -> Conversation {
    let mut kept: Vec<Message> = Vec::new();
    let mut has_question = false;
    for message in messages {
        if is_empty(&message) {
            notes.add(notes::EMPTY_MESSAGE);
        } else if !has_question && matches!(message.role, Role::Assistant | Role::Tool) {
            notes.add(notes::LEADING_ANSWER);
        } else if let Some(previous) = kept.last_mut()
            && can_merge(previous, &message)
        {
            notes.add(notes::SAME_SIDE);
            merge(previous, message);
        } else {
            if message.role == Role::User {
                has_question = true;
            }
            kept.push(message);
        }
    }
    Conversation::from_messages(id, kept)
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
    let mut text = previous.text().into_owned();
    let next_text = next.text();
    if !text.is_empty() && !next_text.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(&next_text);
    previous.content = text.into();
    previous.tool_calls.extend(next.tool_calls);
}
