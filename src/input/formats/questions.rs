//! Questions without answers, as in MT-Bench. Each is a turn of its own.

use serde_json::Value;

use super::{Document, Format, Notes, Record, from_record, id_in, message, take_list};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::input::notes;

const KEYS: [&str; 2] = ["turns", "user_questions"];

pub struct Questions;

impl Format for Questions {
    fn name(&self) -> &'static str {
        "questions"
    }

    fn recognises(&self, record: &Record) -> bool {
        KEYS.iter().any(|key| record.get(*key).is_some_and(Value::is_array))
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>> {
        from_record(document, records[0], |mut record| {
            let key = KEYS.into_iter().find(|key| record.contains_key(*key)).unwrap_or(KEYS[0]);
            let mut messages = Vec::from_iter(message::system_in(&record, "system_prompt"));
            let mut points = Vec::new();
            for (question, number) in take_list(&mut record, key)?.into_iter().zip(1..) {
                let text = question.as_str().or(question["content"].as_str());
                if text
                    .ok_or_else(|| Error::input(format!("question {number} is not text")))?
                    .trim()
                    .is_empty()
                {
                    notes.add(notes::EMPTY_MESSAGE);
                } else {
                    messages.push(Message::new(Role::User, text));
                    points.push(messages.len());
                }
            }
            Ok(Some(Conversation::cut(id_in(&record, &["question_id", "id"]), messages, &points)))
        })
    }
}
