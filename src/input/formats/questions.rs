//! Questions without answers, as in MT-Bench. Each is a turn of its own.

use serde_json::Value;

use super::fields::{first_id, take_list};
use super::format::Format;
use super::message::system_prompt;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::input::document::{Document, JsonObject};
use crate::input::notes::{self, Notes};

/// The keys that may hold the list of questions.
const QUESTION_KEYS: [&str; 2] = ["turns", "user_questions"];

pub struct Questions;

impl Format for Questions {
    fn name(&self) -> &'static str {
        "questions"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        QUESTION_KEYS.iter().any(|key| record.get(*key).is_some_and(Value::is_array))
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>> {
        document.read_object(indices[0], |record| read_record(record, notes)).map(Some)
    }
}

fn read_record(mut record: JsonObject, notes: &mut Notes) -> Result<Conversation> {
    let present_key = QUESTION_KEYS.into_iter().find(|key| record.contains_key(*key));
    let questions = take_list(&mut record, present_key.unwrap_or(QUESTION_KEYS[0]))?;

    let mut messages = Vec::new();
    if let Some(system) = system_prompt(&record, "system_prompt") {
        messages.push(system);
    }
    let mut request_points = Vec::new();
    for (index, question) in questions.iter().enumerate() {
        let Some(text) = question.as_str().or(question["content"].as_str()) else {
            return Err(Error::input(format!("question {} is not text", index + 1)));
        };
        if text.trim().is_empty() {
            notes.add(notes::EMPTY_MESSAGE);
        } else {
            messages.push(Message::new(Role::User, text));
            request_points.push(messages.len());
        }
    }
    Ok(Conversation::cut(first_id(&record, &["question_id", "id"]), messages, &request_points))
}
