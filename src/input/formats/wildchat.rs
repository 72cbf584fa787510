//! WildChat and LMSYS-Chat. Their messages carry personal data in other keys, which stay behind.

use super::{Document, Format, Notes, Record, from_record, id_in, scraped, take_list};
use crate::base::conversation::Conversation;
use crate::base::error::Result;

pub struct WildChat;

impl Format for WildChat {
    fn name(&self) -> &'static str {
        "wildchat"
    }

    fn recognises(&self, record: &Record) -> bool {
        record.contains_key("conversation")
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>> {
        from_record(document, records[0], |mut record| {
            let entries =
                take_list(&mut record, "conversation")?.into_iter().map(scraped::take_entry);
            let said = entries.map(|(speaker, text)| scraped::said(&speaker, text)).collect();
            Ok(scraped::mended(
                id_in(&record, &["conversation_hash", "conversation_id", "id"]),
                said,
                notes,
            ))
        })
    }
}
