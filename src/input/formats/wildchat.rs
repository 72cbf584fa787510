//! WildChat and LMSYS-Chat. Their messages carry personal data in other keys, which stay behind.

use super::fields::{first_id, take_list};
use super::format::Format;
use super::scraped::{self, ScrapedMessage};
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::input::document::{Document, JsonObject};
use crate::input::notes::Notes;

pub struct WildChat;

impl Format for WildChat {
    fn name(&self) -> &'static str {
        "wildchat"
    }

    fn recognises(&self, record: &JsonObject) -> bool {
        record.contains_key("conversation")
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
    let chat = take_list(&mut record, "conversation")?.into_iter().map(ScrapedMessage::from_item);
    let id = first_id(&record, &["conversation_hash", "conversation_id", "id"]);
    Ok(scraped::to_conversation(id, chat, notes))
}
