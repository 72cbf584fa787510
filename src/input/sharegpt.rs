//! ShareGPT as it is downloaded: split into parts, and with every irregularity of a scrape.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::notes::{self, Note, Notes};
use super::{Collector, Document, Format, id_text, positional_id};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};

pub struct ShareGpt;

type Said = (Role, String);

/// The records of one conversation.
struct Group {
    id: String,
    /// Each part's number and its record's index.
    parts: Vec<(u64, usize)>,
}

impl Format for ShareGpt {
    fn name(&self) -> &'static str {
        "sharegpt"
    }

    fn recognises(&self, record: &Map<String, Value>) -> bool {
        record.contains_key("conversations")
    }

    fn read(&self, document: &Document, into: &mut Collector) -> Result<()> {
        for group in groups(document)? {
            if into.is_full() {
                break;
            }
            let parts = group.parts.iter().map(|&(_, index)| entries(document, index));
            let parts: Vec<Vec<Value>> = parts.collect::<Result<_>>()?;
            match join(parts, &mut into.notes) {
                Ok(said) => {
                    let messages = mend(said, &mut into.notes);
                    into.add(Conversation::from_messages(group.id, messages));
                }
                Err(reason) => into.notes.add(reason),
            }
        }
        Ok(())
    }
}

/// Gathers records with ids `<base>_<number>`, in the order that each base first appears.
fn groups(document: &Document) -> Result<Vec<Group>> {
    #[derive(Deserialize)]
    struct Head {
        #[serde(default)]
        id: Value,
    }

    let mut groups: Vec<Group> = Vec::new();
    let mut by_base: HashMap<String, usize> = HashMap::new();
    let mut seen = std::collections::HashSet::new();
    let mut ids = Vec::with_capacity(document.len());
    for index in 0..document.len() {
        let id =
            id_text(&document.fields::<Head>(index)?.id).unwrap_or_else(|| positional_id(index));
        let part =
            id.rsplit_once('_').and_then(|(base, number)| Some((base, number.parse().ok()?)));
        match part.filter(|_| seen.insert(id.clone())) {
            Some((base, number)) => {
                let at = *by_base.entry(base.to_owned()).or_insert_with(|| {
                    groups.push(Group { id: base.to_owned(), parts: Vec::new() });
                    groups.len() - 1
                });
                groups[at].parts.push((number, index));
            }
            None => groups.push(Group { id: id.clone(), parts: vec![(0, index)] }),
        }
        ids.push(id);
    }

    let mut conversations = Vec::with_capacity(groups.len());
    for mut group in groups {
        group.parts.sort_unstable();
        if is_serial_numbering(&group) {
            let alone = |&(_, index): &(u64, usize)| Group {
                id: ids[index].clone(),
                parts: vec![(0, index)],
            };
            conversations.extend(group.parts.iter().map(alone));
        } else {
            conversations.push(group);
        }
    }
    Ok(conversations)
}

/// A part's number is the position of its first message, so parts of a real conversation leave
/// gaps. A long run without one, like `identity_0`, `identity_1`, numbers separate conversations.
fn is_serial_numbering(group: &Group) -> bool {
    const LONG_RUN: usize = 64;
    group.parts.windows(LONG_RUN).any(|run| run[LONG_RUN - 1].0 - run[0].0 == LONG_RUN as u64 - 1)
}

fn entries(document: &Document, index: usize) -> Result<Vec<Value>> {
    match document.object(index)?.remove("conversations") {
        Some(Value::Array(entries)) => Ok(entries),
        Some(Value::Null) => Ok(Vec::new()),
        _ => {
            Err(Error::usage("`conversations` is missing or is not a list")
                .at(document.place(index)))
        }
    }
}

fn join(parts: Vec<Vec<Value>>, notes: &mut Notes) -> std::result::Result<Vec<Said>, Note> {
    let mut joined: Vec<Said> = Vec::new();
    for (number, part) in parts.into_iter().enumerate() {
        if number > 0 {
            notes.add(notes::JOINED_PART);
        }
        for (position, entry) in part.into_iter().enumerate() {
            let said = said(entry)?;
            if position == 0 && joined.last() == Some(&said) {
                notes.add(notes::OVERLAP);
            } else {
                joined.push(said);
            }
        }
    }
    Ok(joined)
}

fn said(mut entry: Value) -> std::result::Result<Said, Note> {
    let mut take =
        |keys: [&str; 2]| keys.into_iter().find_map(|key| entry.get_mut(key).map(Value::take));
    let speaker = take(["from", "role"]).unwrap_or_default();
    let role = match speaker.as_str().unwrap_or("").trim().to_lowercase().as_str() {
        "human" | "user" => Role::User,
        "gpt" | "chatgpt" | "bing" | "bard" | "assistant" => Role::Assistant,
        "system" => Role::System,
        _ => return Err(notes::UNKNOWN_ROLE),
    };
    match take(["value", "content"]).unwrap_or_default() {
        Value::String(text) => Ok((role, text)),
        Value::Null => Ok((role, String::new())),
        Value::Number(number) => Ok((role, number.to_string())),
        _ => Err(notes::NOT_TEXT),
    }
}

/// Makes the sides take turns, starting with a question, as chat templates demand.
fn mend(said: Vec<Said>, notes: &mut Notes) -> Vec<Message> {
    let mut kept: Vec<Said> = Vec::new();
    let mut asked = false;
    for (role, text) in said {
        match kept.last_mut() {
            _ if text.trim().is_empty() => notes.add(notes::EMPTY_MESSAGE),
            _ if role == Role::Assistant && !asked => notes.add(notes::LEADING_ANSWER),
            Some((last_role, last_text)) if *last_role == role => {
                notes.add(notes::SAME_SIDE);
                last_text.extend(["\n\n", &text]);
            }
            _ => {
                asked |= role == Role::User;
                kept.push((role, text));
            }
        }
    }
    kept.into_iter().map(|(role, text)| Message::new(role, text)).collect()
}
