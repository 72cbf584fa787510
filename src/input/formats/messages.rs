//! Records of `messages` in the OpenAI chat format: conversations JSON, and whole requests.
//!
//! Messages are taken as they stand, so that a saved run replays with the same history.

use serde_json::Value;

use super::{
    Document, Format, Notes, Record, from_record, id_in, message, span, take_list,
    take_optional_list,
};
use crate::base::conversation::{Conversation, Message, Role, request_points};
use crate::base::error::{Error, Result};

pub struct Messages {
    /// Take every record for a whole request, with or without request fields.
    pub always_whole: bool,
}

impl Format for Messages {
    fn name(&self) -> &'static str {
        if self.always_whole { "requests" } else { "conversations" }
    }

    fn recognises(&self, record: &Record) -> bool {
        record.contains_key("messages")
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        from_record(document, records[0], |mut record| {
            let messages = message::messages(take_list(&mut record, "messages")?)?;
            let fields = message::request_fields(&mut record)?;
            let points = match record.get("requests_after") {
                None | Some(Value::Null) => {
                    usual_request_points(&messages, self.always_whole || !fields.is_empty())
                }
                Some(points) => stated_points(points, &messages)?,
            };
            let mut conversation = Conversation {
                fields,
                ..Conversation::cut(id_in(&record, &["id"]), messages, &points)
            };
            for (turn, length) in conversation
                .turns
                .iter_mut()
                .zip(take_optional_list(&mut record, "generated_tokens")?)
            {
                turn.generated_tokens = length.as_u64().and_then(|length| length.try_into().ok());
            }
            let delays = take_optional_list(&mut record, "delays_sec")?;
            for (turn, delay) in conversation.turns.iter_mut().zip(delays).skip(1) {
                turn.delay = span(&delay, "delays_sec", 1.0)?;
            }
            Ok(Some(conversation))
        })
    }
}

/// A whole request that has no final answer is sent once, as it stands.
pub fn usual_request_points(messages: &[Message], is_request: bool) -> Vec<usize> {
    match messages.last() {
        Some(last) if is_request && last.role != Role::Assistant => vec![messages.len()],
        _ => request_points(messages),
    }
}

/// Each request must add a message to the one before and its answer.
fn stated_points(points: &Value, messages: &[Message]) -> Result<Vec<usize>> {
    let after_answer = |point: usize| {
        point + usize::from(messages.get(point).is_some_and(|next| next.role == Role::Assistant))
    };
    let is_sound = |points: &Vec<usize>| {
        points.iter().all(|point| (1..=messages.len()).contains(point))
            && points.windows(2).all(|pair| after_answer(pair[0]) < pair[1])
    };
    let points = serde_json::from_value(points.clone()).ok().filter(is_sound);
    points.ok_or_else(|| {
        Error::input("`requests_after` must be rising counts of the record's messages")
    })
}
