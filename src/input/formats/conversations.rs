//! Records of `messages` in the OpenAI chat format: conversations JSON, and whole requests.
//!
//! Messages are taken as they stand, so that a saved run replays with the same history.

use std::ops::Range;

use serde_json::Value;

use super::fields::{first_id, normalize_numbers, seconds, take_list, take_optional_list};
use super::format::Format;
use super::message::parse_messages;
use super::request::{default_request_points, take_request_fields};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::base::tree::{Launch, SubAgent, TurnId};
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
        let subagents = take_optional_list(&mut record, "subagents")?;
        let mut tree = self.read_stream(record)?;
        // A delay is the wait after an answer, so the main agent's first turn has none.
        if let Some(first) = tree.turns.first_mut() {
            first.delay = None;
        }
        self.add_subagents(&mut tree, 0, subagents)?;
        Ok(tree)
    }

    fn add_subagents(
        &self,
        tree: &mut Conversation,
        parent: usize,
        records: Vec<Value>,
    ) -> Result<()> {
        for (index, record) in records.into_iter().enumerate() {
            self.add_subagent(tree, parent, record)
                .map_err(|error| error.at(format!("sub-agent {}", index + 1)))?;
        }
        Ok(())
    }

    fn add_subagent(&self, tree: &mut Conversation, parent: usize, record: Value) -> Result<()> {
        let Value::Object(mut record) = record else {
            return Err(Error::input("expected an object in braces"));
        };
        let num_turns = tree.stream(parent).turns.len();
        let Some(turn) = parent_turn(&record, "after_turn", 0..num_turns)? else {
            return Err(Error::input("`after_turn` is missing")
                .hint("give the number of the parent's turn whose answer starts it"));
        };
        let join_turn = parent_turn(&record, "before_turn", turn + 1..num_turns)?;
        let nested = take_optional_list(&mut record, "subagents")?;
        let conversation = self.read_stream(record)?;
        if conversation.turns.is_empty() {
            return Err(Error::input("it has no question"));
        }
        let launch = Launch { parent: TurnId { stream: parent, turn }, overlaps: false };
        tree.add_subagent(SubAgent { conversation, launch }, join_turn);
        self.add_subagents(tree, tree.subagents.len(), nested)
    }

    fn read_stream(&self, mut record: JsonObject) -> Result<Conversation> {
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
        let delays = take_optional_list(&mut record, "delays_sec")?;
        for (turn, delay) in conversation.turns.iter_mut().zip(delays) {
            turn.delay = seconds(&delay, "delays_sec")?;
        }
        Ok(conversation)
    }
}

/// Reads the number of a turn, which a file counts from 1, as an index within `allowed`.
fn parent_turn(record: &JsonObject, key: &str, allowed: Range<usize>) -> Result<Option<usize>> {
    let Some(value) = record.get(key).filter(|value| !value.is_null()) else { return Ok(None) };
    let index = normalize_numbers(value.clone()).as_u64().and_then(|number| number.checked_sub(1));
    match index {
        Some(index) if allowed.contains(&(index as usize)) => Ok(Some(index as usize)),
        _ => Err(Error::input(format!(
            "`{key}` is {value}, and the parent has {}",
            counted(allowed.end, "turn")
        ))
        .hint("turns count from 1, and `before_turn` comes after `after_turn`")),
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
