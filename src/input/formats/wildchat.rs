//! WildChat and LMSYS-Chat. Their messages carry personal data in other keys, which stay behind.

use super::format::Format;
use super::scraped::{self, ScrapedMessage};
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::input::document::Document;
use crate::input::notes::Notes;
use crate::input::record::Record;

pub struct WildChat;

impl Format for WildChat {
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
    let chat = ScrapedMessage::from_items(record.list("conversation")?, &record);
    let id = record.id(&["conversation_hash", "conversation_id", "id"]);
    scraped::to_conversation(id, chat, &mut record)
}
