//! Records of `messages` in the OpenAI chat format: conversations JSON, and whole requests.
//!
//! Messages are taken as they stand, so that a saved run replays with the same history.

use serde_json::Value;

use super::format::{Format, RecordGroup, cut_into_turns};
use super::sizes::OUTPUT_KEYS;
use super::subagents::read_tree;
use crate::base::conversation::{Conversation, Message, Role, Turn, request_points};
use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::input::api::{MessageList, default_request_points, instructions, take_request_fields};
use crate::input::document::Document;
use crate::input::images::place_images;
use crate::input::notes::Notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::{normalize_numbers, parse_if_json, seconds, tokens};

pub struct ConversationsJson {
    /// Whether every record is a whole request. Otherwise only those with request fields are.
    pub whole_requests: bool,
}

/// A file that is one list of messages.
pub struct OneConversation;

/// A message that has any kind of id may be one of many conversations', as in a tree of replies.
pub fn is_message(record: &JsonObject) -> bool {
    let is_id = |key: &String| key != "tool_call_id" && key.to_lowercase().ends_with("_id");
    record.contains_key("role") && record.contains_key("content") && !record.keys().any(is_id)
}

impl Format for OneConversation {
    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        Ok(RecordGroup::whole(document))
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let mut list = MessageList::default();
        for &index in indices {
            document.read(index, notes, |mut message| list.add(&mut message))?;
        }
        let points = request_points(&list.messages);
        Ok(Some(cut_into_turns(String::new(), list.messages, &points, notes)))
    }
}

impl Format for ConversationsJson {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let read = |record| read_tree(record, &|stream| self.read_stream(stream));
        document.read(indices[0], notes, read).map(Some)
    }
}

impl ConversationsJson {
    fn read_stream(&self, record: &mut Record) -> Result<Conversation> {
        let mut list = MessageList::default();
        list.messages.extend(instructions(record, &["system", "system_prompt"]));
        list.add_all(record.list("messages")?, record)?;
        place_images(record, &mut list.messages)?;
        let fields = take_request_fields(record)?;
        let is_whole_request = self.whole_requests || !fields.is_empty();
        let points = match record.take("requests_after") {
            Value::Null => default_request_points(&list.messages, is_whole_request),
            stated => stated_request_points(stated, &list)?,
        };
        let id = record.id(&["id"]).unwrap_or_default();
        let mut conversation = cut_into_turns(id, list.messages, &points, record.notes());
        conversation.fields = fields;

        let num_turns = conversation.turns.len();
        let lengths = take_turn_values(record, "generated_tokens", num_turns)?;
        for (turn, length) in conversation.turns.iter_mut().zip(lengths) {
            turn.generated_tokens = tokens(length, "generated_tokens")?;
        }
        let delays = take_turn_values(record, "delays_sec", num_turns)?;
        for (turn, delay) in conversation.turns.iter_mut().zip(delays) {
            turn.delay = seconds(&delay, "delays_sec")?;
        }
        if parse_if_json(record.peek("output_tokens").clone()).is_array() {
            let lengths = take_turn_values(record, "output_tokens", num_turns)?;
            for (turn, length) in conversation.turns.iter_mut().zip(lengths) {
                turn.answer_tokens = tokens(length, "output_tokens")?;
            }
        } else if let [only @ Turn { answer: None, .. }] = &mut conversation.turns[..] {
            only.answer_tokens = record.tokens(&OUTPUT_KEYS)?;
        }
        Ok(conversation)
    }
}

/// Takes a list that has a value for each turn. A longer list is about something else, such as each
/// message. A conversation without turns is skipped later, with a note.
fn take_turn_values(record: &mut Record, key: &str, num_turns: usize) -> Result<Vec<Value>> {
    let values = record.optional_list(key)?;
    if num_turns > 0 && values.len() > num_turns {
        return Err(Error::input(format!(
            "`{key}` has {}, and the conversation has {}",
            counted(values.len(), "value"),
            counted(num_turns, "turn")
        ))
        .hint("give one value for each turn, which is a request with its answer"));
    }
    Ok(values)
}

/// The file counts its own items, of which each may have become several messages.
fn stated_request_points(stated: Value, list: &MessageList) -> Result<Vec<usize>> {
    let messages_in = |items: usize| list.item_ends.get(items.checked_sub(1)?).copied();
    if let Ok(counts) = serde_json::from_value::<Vec<usize>>(normalize_numbers(stated))
        && let Some(points) = counts.into_iter().map(messages_in).collect::<Option<Vec<_>>>()
        && are_valid_request_points(&points, &list.messages)
    {
        return Ok(points);
    }
    Err(Error::input("`requests_after` must be rising counts of the record's messages"))
}

/// Each request must add a message beyond the previous request and that request's answer.
fn are_valid_request_points(points: &[usize], messages: &[Message]) -> bool {
    let mut used_messages = 0;
    for &point in points {
        if point <= used_messages {
            return false;
        }
        let is_answered = messages.get(point).is_some_and(|next| next.role == Role::Assistant);
        used_messages = if is_answered { point + 1 } else { point };
    }
    true
}
