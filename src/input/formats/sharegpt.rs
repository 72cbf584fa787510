//! ShareGPT as it is downloaded, split into parts; and the tool-use sets that borrow its layout.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{Document, Format, Group, Record, from_record, id_text, message, scraped, take_list};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::Result;
use crate::input::notes::{self, Note, Notes};

pub struct ShareGpt;

/// The records that share a base id, each with its part's number.
struct Family {
    id: Option<String>,
    parts: Vec<(u64, usize)>,
}

impl Format for ShareGpt {
    fn name(&self) -> &'static str {
        "sharegpt"
    }

    fn recognises(&self, record: &Record) -> bool {
        record.contains_key("conversations")
    }

    /// Gathers records with ids `<base>_<number>`, in the order that each base first appears.
    fn groups(&self, document: &Document) -> Result<Vec<Group>> {
        let ids: Vec<Option<String>> = document.field_of_each("id").iter().map(id_text).collect();
        let (mut families, mut by_base, mut seen) = (Vec::new(), HashMap::new(), HashSet::new());
        for (index, id) in ids.iter().enumerate() {
            let numbered =
                id.as_deref().filter(|&id| seen.insert(id)).and_then(|id| id.rsplit_once('_'));
            match numbered.and_then(|(base, number)| Some((base, number.parse().ok()?))) {
                Some((base, number)) => {
                    let at = *by_base.entry(base).or_insert_with(|| {
                        families.push(Family { id: Some(base.to_owned()), parts: Vec::new() });
                        families.len() - 1
                    });
                    families[at].parts.push((number, index));
                }
                None => families.push(Family { id: id.clone(), parts: vec![(0, index)] }),
            }
        }

        let mut groups = Vec::with_capacity(families.len());
        for Family { id, mut parts } in families {
            parts.sort_unstable();
            let records = parts.iter().map(|&(_, index)| index);
            match is_serial_numbering(&parts) {
                true => groups.extend(
                    records.map(|index| Group { id: ids[index].clone(), records: vec![index] }),
                ),
                false => groups.push(Group { id, records: records.collect() }),
            }
        }
        Ok(groups)
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>> {
        let part = |&index: &usize| {
            from_record(document, index, |mut record| {
                Ok((take_list(&mut record, "conversations")?, record))
            })
        };
        let (parts, mut rests): (Vec<_>, Vec<Record>) =
            records.iter().map(part).collect::<Result<_>>()?;
        let Ok(fields) = message::tools(&mut rests[0]) else {
            notes.add(notes::BAD_TOOLS);
            return Ok(None);
        };
        let said = messages(message::system_in(&rests[0], "system"), join(parts, notes));
        Ok(scraped::mended(String::new(), said, notes)
            .map(|conversation| Conversation { fields, ..conversation }))
    }
}

/// A part's number is the position of its first message, so parts of a real conversation leave
/// gaps. A long run without one, like `identity_0`, `identity_1`, numbers separate conversations.
fn is_serial_numbering(parts: &[(u64, usize)]) -> bool {
    const LONG_RUN: usize = 64;
    parts.windows(LONG_RUN).any(|run| run[LONG_RUN - 1].0 - run[0].0 == LONG_RUN as u64 - 1)
}

fn join(parts: Vec<Vec<Value>>, notes: &mut Notes) -> Vec<(String, Value)> {
    let mut joined = Vec::new();
    for (number, part) in parts.into_iter().enumerate() {
        let mut entries = part.into_iter().map(scraped::take_entry).peekable();
        if number > 0 {
            notes.add(notes::JOINED_PART);
        }
        if entries.next_if(|first| joined.last() == Some(first)).is_some() {
            notes.add(notes::OVERLAP);
        }
        joined.extend(entries);
    }
    joined
}

fn messages(
    system: Option<Message>,
    entries: Vec<(String, Value)>,
) -> std::result::Result<Vec<Message>, Note> {
    let (mut messages, mut unanswered_calls) = (Vec::from_iter(system), Vec::new());
    for (speaker, text) in entries {
        if speaker == "function_call" {
            let tool_calls = tool_calls(text, messages.len()).ok_or(notes::BAD_TOOLS)?;
            unanswered_calls.extend(tool_calls.iter().filter_map(|call| id_text(&call["id"])));
            messages.push(Message { tool_calls, ..Message::new(Role::Assistant, Value::Null) });
            continue;
        }
        let said = scraped::said(&speaker, text)?;
        match (said.role, std::mem::take(&mut unanswered_calls)) {
            // Servers refuse a result that answers no call, and a call that has no result.
            (Role::Tool, ids) if ids.is_empty() => {
                messages.push(Message { role: Role::User, ..said })
            }
            (Role::Tool, ids) => messages.extend(
                ids.into_iter().map(|id| Message { tool_call_id: Some(id), ..said.clone() }),
            ),
            _ => messages.push(said),
        }
    }
    Ok(messages)
}

/// From `{"name": ..., "arguments": ...}` or a list of those, usually as a string of JSON.
fn tool_calls(text: Value, position: usize) -> Option<Vec<Value>> {
    let calls =
        match text.as_str().map_or(Some(text.clone()), |json| serde_json::from_str(json).ok())? {
            Value::Array(calls) => calls,
            call => vec![call],
        };
    let call = |(number, call): (usize, &Value)| {
        let arguments = call.get("arguments").unwrap_or(&json!({})).clone();
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
        let function = json!({"name": call["name"].as_str()?, "arguments": arguments});
        Some(
            json!({"id": format!("call_{position}_{number}"), "type": "function", "function": function}),
        )
    };
    calls.iter().enumerate().map(call).collect()
}
