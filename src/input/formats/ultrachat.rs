//! UltraChat: `data` is a question, an answer, a question, and so on.

use serde_json::Value;

use super::fields::{first_id, take_list};
use super::format::Format;
use super::scraped::{self, ScrapedMessage};
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

pub struct UltraChat;

impl Format for UltraChat {
    fn name(&self) -> &'static str {
        "ultrachat"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        match record.get("data") {
            Some(Value::Array(texts)) => texts.first().is_some_and(Value::is_string),
            _ => false,
        }
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>> {
        document.read_object(indices[0], |record| read_record(record, notes))
    }
}

fn read_record(mut record: JsonObject, notes: &mut Notes) -> Result<Option<Conversation>> {
    let mut chat = Vec::new();
    for (index, content) in take_list(&mut record, "data")?.into_iter().enumerate() {
        let speaker = if index % 2 == 0 { "user" } else { "assistant" };
        chat.push(ScrapedMessage { speaker: speaker.to_owned(), content });
    }
    Ok(scraped::to_conversation(first_id(&record, &["id"]), chat, notes))
}
