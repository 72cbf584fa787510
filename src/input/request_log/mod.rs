//! Request logs, in which each entry is a whole request.
//!
//! A container (`envelope`, `otel` or `har`) gives `Exchange`s. Each becomes an `Entry`, whose messages
//! are kept once in the `Pool` however many requests repeat them. When every file has been read,
//! `linking` makes conversations of the entries.

mod chunks;
mod entry;
mod envelope;
mod har;
mod linking;
mod otel;
mod pool;
mod recognise;
mod writer;

use rayon::prelude::*;

pub use chunks::LogChunks;
pub use entry::is_other_endpoint;
pub use recognise::{holds_requests, is_log};
pub use writer::{LoggedSession, write_request_log};

use super::document::Document;
use super::notes::Notes;
use super::record::Record;
use super::size_limit::check_records;
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use entry::{Entry, Exchange};
use pool::Pool;

#[derive(Default)]
pub struct RequestLog {
    pool: Pool,
    entries: Vec<Entry>,
}

impl RequestLog {
    /// Adds a document's requests. `check` is called after the notes of each record have been added.
    pub fn add(
        &mut self,
        document: &Document,
        notes: &Notes,
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        check_records(self.entries.len() + document.len())?;
        let read = |index| {
            let own_notes = Notes::default();
            let entries = document.read(index, &own_notes, |mut record| {
                let mut entries = Vec::new();
                for_each_exchange(&mut record, &mut |exchange, parent| {
                    entries.extend(Entry::read(exchange, parent, &self.pool)?);
                    Ok(())
                })?;
                Ok(entries)
            });
            (entries, own_notes)
        };
        let all: Vec<_> = (0..document.len()).into_par_iter().map(read).collect();
        for (index, (entries, own_notes)) in all.into_iter().enumerate() {
            self.entries.extend(entries?);
            notes.extend(own_notes);
            check().map_err(|error| error.at(document.place(index)))?;
        }
        Ok(())
    }

    /// They are in the order of their first requests.
    pub fn into_conversations(self, notes: &Notes) -> Vec<Conversation> {
        linking::link(self.entries, &self.pool.into_groups(), notes)
    }
}

/// Takes an exchange, and the record that it was found in.
type OnExchange<'a> = &'a mut dyn FnMut(Exchange, &Record) -> Result<()>;

fn for_each_exchange(record: &mut Record, on_exchange: OnExchange) -> Result<()> {
    if record.peek("log")["entries"].is_array() {
        har::read(record, on_exchange)
    } else if otel::recognises(&|key| record.peek(key)) {
        otel::read(record, on_exchange)
    } else if record.peek("requests").is_array() {
        // Anthropic's batch is one list.
        for request in record.list("requests")? {
            for_each_exchange(&mut record.child(request)?, on_exchange)?;
        }
        Ok(())
    } else {
        let exchange = envelope::read(record)?;
        on_exchange(exchange, record)
    }
}
