//! Mending chats that were collected from the web, with every irregularity that brings.

use serde_json::Value;

use super::message;
use crate::base::conversation::{Conversation, Message, Role};
use crate::input::notes::{self, Note, Notes};

/// Or why the conversation must be skipped.
pub type Said = Result<Message, Note>;

/// Takes the speaker and the text out of an entry, and nothing else.
pub fn take_entry(mut entry: Value) -> (String, Value) {
    let mut take = |keys: [&str; 2]| {
        keys.into_iter().find_map(|key| entry.get_mut(key).map(Value::take)).unwrap_or_default()
    };
    (
        take(["from", "role"]).as_str().unwrap_or("").trim().to_lowercase(),
        take(["value", "content"]),
    )
}

pub fn said(speaker: &str, text: Value) -> Said {
    let role = message::role(speaker).ok_or(notes::UNKNOWN_ROLE)?;
    match text {
        Value::String(_) => Ok(Message::new(role, text)),
        Value::Array(ref parts) if parts.iter().all(|part| part["type"].is_string()) => {
            Ok(Message::new(role, text))
        }
        Value::Null => Ok(Message::new(role, "")),
        Value::Number(number) => Ok(Message::new(role, number.to_string())),
        _ => Err(notes::NOT_TEXT),
    }
}

/// Makes the sides take turns, starting with a question, as chat templates demand.
pub fn mended(
    id: String,
    said: Result<Vec<Message>, Note>,
    notes: &mut Notes,
) -> Option<Conversation> {
    let (mut kept, mut asked) = (Vec::<Message>::new(), false);
    for message in said.map_err(|reason| notes.add(reason)).ok()? {
        let has_parts = message.content.as_array().is_some_and(|parts| !parts.is_empty());
        let is_empty =
            message.role != Role::Tool && !has_parts && message.generated_text().trim().is_empty();
        match kept.last_mut() {
            _ if is_empty => notes.add(notes::EMPTY_MESSAGE),
            _ if matches!(message.role, Role::Assistant | Role::Tool) && !asked => {
                notes.add(notes::LEADING_ANSWER)
            }
            Some(last)
                if last.role == message.role
                    && last.role != Role::Tool
                    && !has_parts
                    && !last.content.is_array() =>
            {
                notes.add(notes::SAME_SIDE);
                let texts = [last.text(), message.text()];
                last.content = texts
                    .into_iter()
                    .filter(|text| !text.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n\n")
                    .into();
                last.tool_calls.extend(message.tool_calls);
            }
            _ => {
                asked |= message.role == Role::User;
                kept.push(message);
            }
        }
    }
    Some(Conversation::from_messages(id, kept))
}
