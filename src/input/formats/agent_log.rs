//! Agent logs: a record for each message, tied together by `conversation_id` and ordered by `turn`.

use std::time::Duration;

use serde_json::Value;

use super::format::{Format, RecordGroup, cut_into_turns};
use crate::base::conversation::{Conversation, Message, Role, request_points};
use crate::base::error::{Error, Result};
use crate::input::api::{MessageList, instructions, role_of, take_tools_field};
use crate::input::document::Document;
use crate::input::notes::Notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::id_text;

pub struct AgentLog;

pub fn recognises(record: &JsonObject) -> bool {
    record.contains_key("conversation_id") && record.contains_key("role")
}

/// Returns None if `turn` is not a number. A record without one counts as turn 0.
fn turn_number(turn: &Value) -> Option<f64> {
    if turn.is_null() { Some(0.0) } else { id_text(turn)?.trim().parse().ok() }
}

impl Format for AgentLog {
    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        let ids = Vec::from_iter(document.field_of_each("conversation_id").iter().map(id_text));
        if let Some(index) = ids.iter().position(Option::is_none) {
            return Err(Error::input("`conversation_id` is empty").at(document.place(index)));
        }
        let mut turn_numbers = Vec::new();
        for (index, turn) in document.field_of_each("turn").iter().enumerate() {
            let not_number = || Error::input("`turn` is not a number").at(document.place(index));
            turn_numbers.push(turn_number(turn).ok_or_else(not_number)?);
        }
        let mut groups = RecordGroup::by_id(ids);
        // The sort is stable, so the records of one turn keep the file's order.
        for group in &mut groups {
            group.indices.sort_by(|&a, &b| turn_numbers[a].total_cmp(&turn_numbers[b]));
        }
        Ok(groups)
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let mut logged = LoggedConversation::default();
        for &index in indices {
            document.read(index, notes, |record| logged.add_record(record))?;
        }
        Ok(Some(logged.into_conversation(notes)))
    }
}

/// What has been read so far of one conversation's records.
#[derive(Default)]
struct LoggedConversation {
    list: MessageList,
    /// The request fields, of which a log has only `tools`.
    fields: JsonObject,
    delays: Vec<LoggedDelay>,
}

struct LoggedDelay {
    /// The number of messages before the record that gave the delay.
    messages_before: usize,
    duration: Duration,
}

impl LoggedConversation {
    fn add_record(&mut self, mut record: Record) -> Result<()> {
        record.ignore(&["conversation_id"]);
        let messages_before = self.list.messages.len();
        if let Some(duration) = record.seconds("delay_seconds")? {
            self.delays.push(LoggedDelay { messages_before, duration });
        }
        // A log may repeat the system prompt in each record.
        if let Some(system) = instructions(&mut record, &["system"])
            && messages_before == 0
        {
            self.list.push(system);
        }
        self.fields.extend(take_tools_field(&mut record)?);

        let results = record.optional_list("tool_results")?;
        let has_results = !results.is_empty();
        for result in results {
            self.list.push(tool_result(result));
        }
        // Beside its results, a record is a message only if someone but a tool says something.
        if has_results && (!record.has("content") || role_of(&record)? == Role::Tool) {
            record.ignore(&["content"]);
            return Ok(());
        }
        self.list.add(&mut record)
    }

    fn into_conversation(self, notes: &Notes) -> Conversation {
        let points = request_points(&self.list.messages);
        let mut conversation = cut_into_turns(String::new(), self.list.messages, &points, notes);
        conversation.fields = self.fields;
        // A delay is added to the first request that includes its record. A delay is a wait after
        // an answer, so the conversation's first request has none.
        for delay in self.delays {
            let turn_index = points.partition_point(|&point| point <= delay.messages_before);
            if turn_index > 0
                && let Some(turn) = conversation.turns.get_mut(turn_index)
            {
                turn.delay = Some(delay.duration.saturating_add(turn.delay.unwrap_or_default()));
            }
        }
        conversation
    }
}

/// A result without a `content` key is itself the content.
fn tool_result(result: Value) -> Message {
    let content = match result.get("content").unwrap_or(&result) {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    Message { tool_call_id: id_text(&result["tool_call_id"]), ..Message::new(Role::Tool, content) }
}
