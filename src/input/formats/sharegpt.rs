//! ShareGPT as it is downloaded, split into parts; and the tool-use sets that borrow its layout.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::fields::{id_text, take_list, text_or_json};
use super::format::{Format, RecordGroup};
use super::message::system_prompt;
use super::request::take_tools_field;
use super::scraped::{self, ScrapedMessage};
use crate::base::conversation::{Conversation, Message, Role, short_call_id};
use crate::base::error::Result;
use crate::input::document::{Document, JsonObject};
use crate::input::notes::{self, InputNote, Notes};

/// This many consecutive numbers after one base id are taken for serial numbers, and not for parts.
const SERIAL_RUN_LEN: usize = 64;

pub struct ShareGpt;

/// The records whose ids are `<base>_<number>` with one base, or a single record with another id.
struct SplitConversation {
    id: Option<String>,
    parts: Vec<NumberedRecord>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NumberedRecord {
    /// The number at the end of the record's id.
    number: u64,
    /// The record's index in the document.
    index: usize,
}

impl Format for ShareGpt {
    fn name(&self) -> &'static str {
        "sharegpt"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        record.contains_key("conversations")
    }

    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        let ids: Vec<Option<String>> = document.field_of_each("id").iter().map(id_text).collect();
        let mut groups = Vec::new();
        for SplitConversation { id, mut parts } in gather_by_base_id(&ids) {
            parts.sort_unstable();
            if is_serial_numbering(&parts) {
                for part in parts {
                    groups.push(RecordGroup::single(ids[part.index].clone(), part.index));
                }
            } else {
                let indices = parts.iter().map(|part| part.index).collect();
                groups.push(RecordGroup { id, indices });
            }
        }
        Ok(groups)
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let mut parts = Vec::new();
        let mut records = Vec::new();
        for &index in indices {
            document.read_object(index, |mut record| {
                parts.push(take_list(&mut record, "conversations")?);
                records.push(record);
                Ok(())
            })?;
        }

        // The tools and the system prompt are those of the first part.
        let Ok(fields) = take_tools_field(&mut records[0]) else {
            notes.add(notes::BAD_TOOLS);
            return Ok(None);
        };
        let system = system_prompt(&records[0], "system");
        match to_messages(system, join_parts(parts, notes)) {
            Ok(messages) => {
                let conversation = scraped::mend(String::new(), messages, notes);
                Ok(Some(Conversation { fields, ..conversation }))
            }
            Err(reason) => {
                notes.add(reason);
                Ok(None)
            }
        }
    }
}

/// Gathers the records with ids `<base>_<number>`, in the order that each base first appears. A
/// record that repeats an earlier record's whole id stands alone.
fn gather_by_base_id(ids: &[Option<String>]) -> Vec<SplitConversation> {
    let mut conversations = Vec::new();
    let mut position_of_base = HashMap::new();
    let mut seen_ids = HashSet::new();
    for (index, id) in ids.iter().enumerate() {
        if let Some(id) = id
            && seen_ids.insert(id)
            && let Some((base, suffix)) = id.rsplit_once('_')
            && let Ok(number) = suffix.parse()
        {
            let position = *position_of_base.entry(base).or_insert(conversations.len());
            if position == conversations.len() {
                let id = Some(base.to_owned());
                conversations.push(SplitConversation { id, parts: Vec::new() });
            }
            conversations[position].parts.push(NumberedRecord { number, index });
        } else {
            let parts = vec![NumberedRecord { number: 0, index }];
            conversations.push(SplitConversation { id: id.clone(), parts });
        }
    }
    conversations
}

/// A part's number is the position of its first message, so parts of a real conversation leave
/// gaps. A long run without one, like `identity_0`, `identity_1`, numbers separate conversations.
fn is_serial_numbering(sorted_parts: &[NumberedRecord]) -> bool {
    let steps = SERIAL_RUN_LEN - 1;
    sorted_parts
        .windows(SERIAL_RUN_LEN)
        .any(|run| run[steps].number - run[0].number == steps as u64)
}

/// Joins a conversation's parts. A part's first message is dropped if it repeats the one before.
fn join_parts(parts: Vec<Vec<Value>>, notes: &mut Notes) -> Vec<ScrapedMessage> {
    let mut joined = Vec::new();
    for (part_index, part) in parts.into_iter().enumerate() {
        if part_index > 0 {
            notes.add(notes::JOINED_PART);
        }
        for (position, item) in part.into_iter().enumerate() {
            let message = ScrapedMessage::from_item(item);
            if position == 0 && joined.last() == Some(&message) {
                notes.add(notes::OVERLAP);
            } else {
                joined.push(message);
            }
        }
    }
    joined
}

/// Converts to the API's messages, or says why the conversation must be skipped.
fn to_messages(
    system: Option<Message>,
    scraped_messages: Vec<ScrapedMessage>,
) -> std::result::Result<Vec<Message>, InputNote> {
    let mut messages = Vec::new();
    if let Some(system) = system {
        messages.push(system);
    }
    // These are the ids of the tool calls since the last message of any other kind.
    let mut open_call_ids = Vec::new();
    for scraped in scraped_messages {
        if scraped.speaker == "function_call" {
            let tool_calls =
                parse_tool_calls(scraped.content, messages.len()).ok_or(notes::BAD_TOOLS)?;
            open_call_ids.extend(tool_calls.iter().filter_map(|call| id_text(&call["id"])));
            messages.push(Message { tool_calls, ..Message::new(Role::Assistant, Value::Null) });
            continue;
        }
        let message = scraped.into_message()?;
        if message.role != Role::Tool {
            messages.push(message);
        } else if open_call_ids.is_empty() {
            // Servers refuse a tool result that answers no call.
            messages.push(Message { role: Role::User, ..message });
        } else {
            // Servers refuse a call that has no result, so each call gets a copy of this one.
            for id in &open_call_ids {
                messages.push(Message { tool_call_id: Some(id.clone()), ..message.clone() });
            }
        }
        open_call_ids.clear();
    }
    Ok(messages)
}

/// Reads `{"name": ..., "arguments": ...}` or a list of those, usually given as a string of JSON.
/// The message's position in its conversation makes the calls' ids unique.
fn parse_tool_calls(content: Value, message_position: usize) -> Option<Vec<Value>> {
    let parsed = match content {
        Value::String(json) => serde_json::from_str(&json).ok()?,
        other => other,
    };
    let calls = match parsed {
        Value::Array(calls) => calls,
        call => vec![call],
    };
    let mut tool_calls = Vec::new();
    for (index, call) in calls.iter().enumerate() {
        let name = call["name"].as_str()?;
        let arguments = match call.get("arguments") {
            Some(arguments) => text_or_json(arguments),
            None => "{}".to_owned(),
        };
        tool_calls.push(json!({
            "id": short_call_id(&format!("{message_position}_{index}")),
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }));
    }
    Some(tool_calls)
}
