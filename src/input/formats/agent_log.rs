//! Agent logs: a row for each message, tied together by `conversation_id` and ordered by `turn`.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::{
    Document, Format, Group, Notes, Record, from_record, id_text, message, span, take_optional_list,
};
use crate::base::conversation::{Conversation, Message, Role, request_points};
use crate::base::error::{Error, Result};

pub struct AgentLog;

impl Format for AgentLog {
    fn name(&self) -> &'static str {
        "agent-log"
    }

    fn recognises(&self, record: &Record) -> bool {
        record.contains_key("conversation_id") && record.contains_key("role")
    }

    fn groups(&self, document: &Document) -> Result<Vec<Group>> {
        #[derive(Deserialize)]
        struct Head {
            conversation_id: Value,
            turn: Option<Value>,
        }

        let (mut groups, mut by_id, mut turns) = (Vec::<Group>::new(), HashMap::new(), Vec::new());
        for index in 0..document.len() {
            let head: Head = document.fields(index)?;
            let invalid = |problem| Error::input(problem).at(document.place(index));
            let id = id_text(&head.conversation_id)
                .ok_or_else(|| invalid("`conversation_id` is empty"))?;
            let turn =
                head.turn.map_or(Some(0.0), |turn| id_text(&turn)?.trim().parse::<f64>().ok());
            turns.push(turn.ok_or_else(|| invalid("`turn` is not a number"))?);
            let at = *by_id.entry(id.clone()).or_insert_with(|| {
                groups.push(Group { id: Some(id), records: Vec::new() });
                groups.len() - 1
            });
            groups[at].records.push(index);
        }
        groups
            .iter_mut()
            .for_each(|group| group.records.sort_by(|&a, &b| turns[a].total_cmp(&turns[b])));
        Ok(groups)
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let (mut messages, mut fields) = (Vec::new(), Record::new());
        // Each with the count of messages before its row.
        let mut delays = Vec::new();
        for &index in records {
            from_record(document, index, |mut row| {
                let delay = span(
                    &row.shift_remove("delay_seconds").unwrap_or_default(),
                    "delay_seconds",
                    1.0,
                )?;
                delays.extend(delay.map(|delay| (messages.len(), delay)));
                messages.extend(message::system_in(&row, "system").filter(|_| messages.is_empty()));
                fields.extend(message::tools(&mut row)?);
                let results = take_optional_list(&mut row, "tool_results")?;
                let is_all_results = !results.is_empty()
                    && (row.get("content").is_none_or(Value::is_null)
                        || message::role_in(&row)? == Role::Tool);
                messages.extend(results.into_iter().map(tool_result));
                if !is_all_results {
                    messages.push(message::message(row.into())?);
                }
                Ok(())
            })?;
        }
        let points = request_points(&messages);
        let mut conversation =
            Conversation { fields, ..Conversation::cut(String::new(), messages, &points) };
        for (place, delay) in delays {
            let next_request = points.partition_point(|&point| point <= place);
            if let Some(turn) =
                conversation.turns.get_mut(next_request).filter(|_| next_request > 0)
            {
                turn.delay = Some(delay.saturating_add(turn.delay.unwrap_or_default()));
            }
        }
        Ok(Some(conversation))
    }
}

fn tool_result(result: Value) -> Message {
    let content = match result.get("content").unwrap_or(&result) {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    Message { tool_call_id: id_text(&result["tool_call_id"]), ..Message::new(Role::Tool, content) }
}
