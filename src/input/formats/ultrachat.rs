//! UltraChat: `data` is a question, an answer, a question, and so on.

use serde_json::Value;

use super::{Document, Format, Notes, Record, from_record, id_in, scraped, take_list};
use crate::base::conversation::Conversation;
use crate::base::error::Result;

pub struct UltraChat;

impl Format for UltraChat {
    fn name(&self) -> &'static str {
        "ultrachat"
    }

    fn recognises(&self, record: &Record) -> bool {
        record
            .get("data")
            .and_then(Value::as_array)
            .is_some_and(|texts| texts.first().is_some_and(Value::is_string))
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>> {
        from_record(document, records[0], |mut record| {
            let texts =
                ["user", "assistant"].into_iter().cycle().zip(take_list(&mut record, "data")?);
            let said = texts.map(|(speaker, text)| scraped::said(speaker, text)).collect();
            Ok(scraped::mended(id_in(&record, &["id"]), said, notes))
        })
    }
}
