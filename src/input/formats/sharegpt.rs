//! ShareGPT as it is downloaded, split into parts; and the tool-use sets that borrow its layout.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::format::{Format, RecordGroup};
use super::scraped::{self, ScrapedMessage};
use crate::base::conversation::{Conversation, Message, Role, short_call_id};
use crate::base::error::Result;
use crate::input::api::{take_tools_field, tool_call};
use crate::input::document::Document;
use crate::input::notes::{self, InputNote, Notes};
use crate::input::record::Record;
use crate::input::values::id_text;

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
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let mut parts = Vec::new();
        let mut first = None;
        for &index in indices {
            document.read(index, notes, |mut record| {
                parts.push(ScrapedMessage::from_items(record.list("conversations")?, &record));
                // The tools and the system prompt are those of the first part.
                match first {
                    None => first = Some(record),
                    Some(_) => record.ignore(&["tools", "system"]),
                }
                Ok(())
            })?;
        }
        let mut first = first.expect("a group has a record");
        let Ok(fields) = take_tools_field(&mut first) else {
            notes.add(notes::BAD_TOOLS);
            return Ok(None);
        };
        match to_messages(join_parts(parts, notes), &first) {
            Ok(messages) => {
                let conversation = scraped::mend(String::new(), messages, &mut first)
                    .map_err(|error| error.at(document.place(indices[0])))?;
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
fn join_parts(parts: Vec<Vec<ScrapedMessage>>, notes: &Notes) -> Vec<ScrapedMessage> {
    let mut joined = Vec::new();
    for (part_index, part) in parts.into_iter().enumerate() {
        if part_index > 0 {
            notes.add(notes::JOINED_PART);
        }
        for (position, message) in part.into_iter().enumerate() {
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
    scraped_messages: Vec<ScrapedMessage>,
    record: &Record,
) -> std::result::Result<Vec<Message>, InputNote> {
    let mut messages = Vec::new();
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
        let mut own = scraped.into_messages(record)?;
        let Some(message) = own.pop() else { continue };
        messages.extend(own);
        if message.role != Role::Tool || message.tool_call_id.is_some() {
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
        call["name"].as_str()?;
        let id = short_call_id(&format!("{message_position}_{index}"));
        tool_calls.push(tool_call(&id.into(), &call["name"], &call["arguments"]));
    }
    Some(tool_calls)
}
