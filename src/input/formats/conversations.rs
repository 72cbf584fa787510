//! Records of `messages` in the OpenAI chat format: conversations JSON, and whole requests.
//!
//! Messages are taken as they stand, so that a saved run replays with the same history.

use serde_json::Value;

use super::fields::{first_id, seconds, take_list, take_optional_list};
use super::format::Format;
use super::message::parse_messages;
use super::request::{default_request_points, take_request_fields};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

pub struct ConversationsJson {
    /// Whether every record is a whole request. Otherwise only those with request fields are.
    pub whole_requests: bool,
}

impl Format for ConversationsJson {
    fn name(&self) -> &'static str {
        if self.whole_requests { "requests" } else { "conversations" }
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        record.contains_key("messages")
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        document.read_object(indices[0], |record| self.read_record(record)).map(Some)
    }
}

impl ConversationsJson {
    fn read_record(&self, mut record: JsonObject) -> Result<Conversation> {
        let messages = parse_messages(take_list(&mut record, "messages")?)?;
        let fields = take_request_fields(&mut record)?;
        let is_whole_request = self.whole_requests || !fields.is_empty();
        let points = match record.get("requests_after") {
            None | Some(Value::Null) => default_request_points(&messages, is_whole_request),
            Some(stated) => stated_request_points(stated, &messages)?,
        };
        let mut conversation = Conversation::cut(first_id(&record, &["id"]), messages, &points);
        conversation.fields = fields;

        let lengths = take_optional_list(&mut record, "generated_tokens")?;
        for (turn, length) in conversation.turns.iter_mut().zip(lengths) {
            turn.generated_tokens = length.as_u64().and_then(|length| length.try_into().ok());
        }
        // A delay is the wait after the previous answer, so the first turn has none.
        let delays = take_optional_list(&mut record, "delays_sec")?;
        for (turn, delay) in conversation.turns.iter_mut().zip(delays).skip(1) {
            turn.delay = seconds(&delay, "delays_sec")?;
        }
        Ok(conversation)
    }
}

fn stated_request_points(stated: &Value, messages: &[Message]) -> Result<Vec<usize>> {
    if let Ok(points) = serde_json::from_value::<Vec<usize>>(stated.clone())
        && are_valid_request_points(&points, messages)
    {
        return Ok(points);
    }
    Err(Error::input("`requests_after` must be rising counts of the record's messages"))
}

/// Each request must add a message beyond the previous request and that request's answer.
fn are_valid_request_points(points: &[usize], messages: &[Message]) -> bool {
    let mut used_messages = 0;
    for &point in points {
        if point <= used_messages || point > messages.len() {
            return false;
        }
        let is_answered = messages.get(point).is_some_and(|next| next.role == Role::Assistant);
        used_messages = if is_answered { point + 1 } else { point };
    }
    true
}
