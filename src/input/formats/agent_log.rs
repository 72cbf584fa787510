//! Agent logs: a record for each message, tied together by `conversation_id` and ordered by `turn`.

use std::collections::HashMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::fields::{id_text, seconds, take_optional_list};
use super::format::{Format, RecordGroup};
use super::message::{parse_message, role_of, system_prompt};
use super::request::take_tools_field;
use crate::base::conversation::{Conversation, Message, Role, request_points};
use crate::base::error::{Error, Result};
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

pub struct AgentLog;

/// The fields that place a record in its conversation.
#[derive(Deserialize)]
struct AgentLogKey {
    conversation_id: Value,
    turn: Option<Value>,
}

impl AgentLogKey {
    /// Returns None if `turn` is not a number. A record without one counts as turn 0.
    fn turn_number(&self) -> Option<f64> {
        match &self.turn {
            Some(turn) => id_text(turn)?.trim().parse().ok(),
            None => Some(0.0),
        }
    }
}

impl Format for AgentLog {
    fn name(&self) -> &'static str {
        "agent-log"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        record.contains_key("conversation_id") && record.contains_key("role")
    }

    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        let mut groups = Vec::new();
        let mut position_of_id = HashMap::new();
        let mut turn_numbers = Vec::new();
        for index in 0..document.len() {
            let key: AgentLogKey = document.deserialize(index)?;
            let Some(id) = id_text(&key.conversation_id) else {
                return Err(Error::input("`conversation_id` is empty").at(document.place(index)));
            };
            let Some(turn_number) = key.turn_number() else {
                return Err(Error::input("`turn` is not a number").at(document.place(index)));
            };
            turn_numbers.push(turn_number);

            let position = *position_of_id.entry(id.clone()).or_insert(groups.len());
            if position == groups.len() {
                groups.push(RecordGroup { id: Some(id), indices: Vec::new() });
            }
            groups[position].indices.push(index);
        }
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
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let mut logged = LoggedConversation::default();
        for &index in indices {
            document.read_object(index, |record| logged.add_record(record))?;
        }
        Ok(Some(logged.into_conversation()))
    }
}

/// What has been read so far of one conversation's records.
#[derive(Default)]
struct LoggedConversation {
    messages: Vec<Message>,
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
    fn add_record(&mut self, mut record: JsonObject) -> Result<()> {
        let delay = record.shift_remove("delay_seconds").unwrap_or_default();
        if let Some(duration) = seconds(&delay, "delay_seconds")? {
            self.delays.push(LoggedDelay { messages_before: self.messages.len(), duration });
        }
        if self.messages.is_empty()
            && let Some(system) = system_prompt(&record, "system")
        {
            self.messages.push(system);
        }
        self.fields.extend(take_tools_field(&mut record)?);

        let results = take_optional_list(&mut record, "tool_results")?;
        let has_results = !results.is_empty();
        self.messages.extend(results.into_iter().map(tool_result));
        if has_results {
            // Beside its results, a record is a message only if someone but a tool says something.
            let has_content = record.get("content").is_some_and(|content| !content.is_null());
            if !has_content || role_of(&record)? == Role::Tool {
                return Ok(());
            }
        }
        self.messages.push(parse_message(record.into())?);
        Ok(())
    }

    fn into_conversation(self) -> Conversation {
        let points = request_points(&self.messages);
        let mut conversation = Conversation::cut(String::new(), self.messages, &points);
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
