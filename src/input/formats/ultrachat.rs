//! UltraChat: `data` is a question, an answer, a question, and so on.

use serde_json::Value;

use super::format::Format;
use super::scraped::{self, ScrapedMessage};
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::input::document::Document;
use crate::input::notes::Notes;
use crate::input::record::{JsonObject, Record};

pub struct UltraChat;

pub fn recognises(record: &JsonObject) -> bool {
    match record.get("data") {
        Some(Value::Array(texts)) => texts.first().is_some_and(Value::is_string),
        _ => false,
    }
}

impl Format for UltraChat {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        document.read(indices[0], notes, read_record)
    }
}

fn read_record(mut record: Record) -> Result<Option<Conversation>> {
    let mut chat = Vec::new();
    for (index, content) in record.list("data")?.into_iter().enumerate() {
        let speaker = if index % 2 == 0 { "user" } else { "assistant" };
        chat.push(ScrapedMessage { speaker: speaker.to_owned(), content });
    }
    scraped::to_conversation(record.id(&["id"]), chat, &mut record)
}
