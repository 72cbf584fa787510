//! Lists of questions, as in MT-Bench and AIPerf's `multi_turn`. Each is a turn of its own.

use serde_json::{Value, json};

use super::format::Format;
use super::sizes::{OUTPUT_KEYS, take_text};
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::{Error, Result};
use crate::input::api::{instructions, role_of};
use crate::input::document::Document;
use crate::input::images::place_images;
use crate::input::notes::{self, Notes};
use crate::input::record::{JsonObject, Record};
use crate::input::values::{MILLISECOND, Schedule};

/// The keys that may hold the list of questions.
const QUESTION_KEYS: [&str; 2] = ["turns", "user_questions"];

pub struct Questions;

pub fn recognises(record: &JsonObject) -> bool {
    QUESTION_KEYS.iter().any(|key| record.get(*key).is_some_and(Value::is_array))
}

impl Format for Questions {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        document.read(indices[0], notes, read_record).map(Some)
    }
}

fn read_record(mut record: Record) -> Result<Conversation> {
    let questions = record.list(record.first_of(&QUESTION_KEYS))?;
    let id = record.id(&["question_id", "id", "session_id"]).unwrap_or_default();
    let mut conversation = Conversation { id, ..Conversation::default() };
    let mut waiting = Vec::from_iter(instructions(&mut record, &["system_prompt", "system"]));
    let mut schedule = Schedule::default();
    for (index, item) in questions.into_iter().enumerate() {
        let at_item = |error: Error| error.at(format!("question {}", index + 1));
        let mut item = record.child(if item.is_object() { item } else { json!({"text": item}) })?;
        let Some(message) = read_message(&mut item).map_err(at_item)? else { continue };
        match (message.role, conversation.turns.last_mut()) {
            (Role::User, _) => {
                waiting.push(message);
                let turn = read_turn(std::mem::take(&mut waiting), &mut item, &mut schedule);
                conversation.turns.push(turn.map_err(at_item)?);
            }
            (Role::Assistant, Some(last)) if last.answer.is_none() => last.answer = Some(message),
            _ => waiting.push(message),
        }
    }
    if !conversation.turns.is_empty() {
        for _ in waiting {
            record.note(notes::AFTER_LAST_TURN);
        }
    }
    // MT-Bench has answers for its judge here.
    record.ignore(&["reference"]);
    Ok(conversation)
}

/// Returns None for an empty message. One without a role is the user's.
fn read_message(item: &mut Record) -> Result<Option<Message>> {
    let role = if item.has("role") { role_of(item)? } else { Role::User };
    let is_text = ["text", "content"].iter().any(|key| item.peek(key).is_string());
    match take_text(item).or_else(|| item.text("content")) {
        Some(text) => Ok(Some(Message::new(role, text))),
        None if is_text => {
            item.note(notes::EMPTY_MESSAGE);
            Ok(None)
        }
        None => Err(Error::input("it is not text")),
    }
}

fn read_turn(
    mut prompt: Vec<Message>,
    question: &mut Record,
    schedule: &mut Schedule,
) -> Result<Turn> {
    place_images(question, &mut prompt)?;
    let start = question.moment(&["timestamp"], MILLISECOND)?;
    let delay = schedule.next(start, question.milliseconds("delay")?, None);
    Ok(Turn { prompt, delay, answer_tokens: question.tokens(&OUTPUT_KEYS)?, ..Turn::default() })
}
