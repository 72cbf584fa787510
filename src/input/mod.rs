//! Reading the user's file into conversations.

mod document;
mod encoding;
mod generator;
mod messages;
mod notes;
mod sharegpt;

use std::collections::HashSet;
use std::path::Path;

use serde_json::{Map, Value};

use document::Document;
pub use encoding::read_text;
pub use generator::Generator;
pub use messages::write as write_conversations;
pub use notes::Notes;

use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::files::folder_of;

pub enum Input {
    Dataset(Dataset),
    /// Becomes a dataset once the tokenizer is known.
    Generator(Box<Generator>),
}

#[derive(Debug)]
pub struct Dataset {
    pub format: &'static str,
    pub conversations: Vec<Conversation>,
    pub notes: Notes,
}

/// A layout of records that hold conversations.
trait Format {
    fn name(&self) -> &'static str;

    fn recognises(&self, record: &Map<String, Value>) -> bool;

    /// Hands conversations to the collector until it is full.
    fn read(&self, document: &Document, into: &mut Collector) -> Result<()>;
}

const FORMATS: [&dyn Format; 2] = [&messages::Messages, &sharegpt::ShareGpt];

/// Reads no more than `wanted` conversations, since a run may use little of a large file.
pub fn read(path: &Path, wanted: usize) -> Result<Input> {
    let text = encoding::read_text(path)?;
    parse(&text, folder_of(path), wanted).map_err(|error| error.at(path.display()))
}

/// `folder` is where files that the text refers to are looked for.
pub fn parse(text: &str, folder: &Path, wanted: usize) -> Result<Input> {
    let document = Document::parse(text)?;
    let first = document.object(0)?;
    if document.len() == 1 && Generator::recognises(&first) {
        return Ok(Input::Generator(Box::new(Generator::new(first, folder)?)));
    }
    let format = FORMATS.into_iter().find(|format| format.recognises(&first)).ok_or_else(|| {
        let keys: Vec<&str> = first.keys().map(String::as_str).take(20).collect();
        Error::usage(format!("unknown format; its keys are: {}", keys.join(", ")))
            .at(document.place(0))
            .hint("a record needs `messages` or `conversations`, and a generator config needs `filetype`")
    })?;

    let mut collector = Collector { wanted, ..Collector::default() };
    format.read(&document, &mut collector)?;
    let Collector { conversations, notes, .. } = collector;
    if conversations.is_empty() {
        return Err(Error::usage(format!(
            "no conversation has a question to send ({})",
            notes.lines().join("; ")
        )));
    }
    Ok(Input::Dataset(Dataset { format: format.name(), conversations, notes }))
}

/// Keeps the conversations that can be sent, each under an id of its own.
#[derive(Default)]
struct Collector {
    wanted: usize,
    conversations: Vec<Conversation>,
    ids: HashSet<String>,
    notes: Notes,
}

impl Collector {
    fn is_full(&self) -> bool {
        self.conversations.len() >= self.wanted
    }

    fn add(&mut self, mut conversation: Conversation) {
        if conversation.turns.is_empty() {
            return self.notes.add(notes::NO_QUESTION);
        }
        if self.ids.contains(&conversation.id) {
            self.notes.add(notes::REPEATED_ID);
        }
        while !self.ids.insert(conversation.id.clone()) {
            conversation.id = format!("{}#{}", conversation.id, self.conversations.len() + 1);
        }
        self.conversations.push(conversation);
    }
}

/// A record's id as text. Numbers are ids too.
fn id_text(id: &Value) -> Option<String> {
    match id {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The id of a record that has none.
fn positional_id(index: usize) -> String {
    format!("record-{}", index + 1)
}

#[cfg(test)]
mod tests;
