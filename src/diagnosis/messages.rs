//! Comparing and changing groups of messages.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::example::common_start;
use crate::base::conversation::{Message, Role};
use crate::base::logged_prompt::MessageGroup;

/// This joins the texts of several messages or parts. Unicode keeps it for a program's own use.
pub const SEPARATOR: char = '\u{FDD4}';

/// How a group differs from the one that it stands for. They go from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    /// It differs in a way that is no fault, such as a string in place of one text part.
    Harmless,
    KeyOrder,
    Reasoning,
    /// It is the same, and stands at another place.
    Moved,
    Edit,
    /// It has other calls or new images, which going back to the old form would lose.
    Replaced,
}

pub fn is_same(one: &MessageGroup, other: &MessageGroup) -> bool {
    Arc::ptr_eq(one, other) || one == other
}

pub fn role_of(group: &[Message]) -> Role {
    group[0].role
}

/// The text of the messages and their tool calls.
pub fn text_of(group: &[Message]) -> Cow<'_, str> {
    match group {
        [only] => only.generated_text(),
        _ => Vec::from_iter(group.iter().map(Message::generated_text)).join("\n").into(),
    }
}

pub fn bytes_of(group: &[Message]) -> u64 {
    group.iter().map(|message| message.generated_text().len() as u64).sum()
}

/// The message's reasoning and the rest of its text. Some servers leave the reasoning in the text.
pub fn split_reasoning(message: &Message) -> (String, String) {
    let text = message.text();
    match text.split_once("</think>") {
        Some((reasoning, rest)) if message.role == Role::Assistant => {
            (reasoning.to_owned(), rest.trim_start().to_owned())
        }
        _ => (message.reasoning_content.clone().unwrap_or_default(), text.into_owned()),
    }
}

fn call_ids(group: &[Message]) -> impl Iterator<Item = &str> {
    group.iter().flat_map(|message| {
        let of_calls = message.tool_calls.iter().filter_map(|call| call["id"].as_str());
        of_calls.chain(message.tool_call_id.as_deref())
    })
}

/// Groups that say the same have the same key, even if one has lost its reasoning or its form.
pub fn key_of(group: &[Message]) -> u64 {
    let mut hasher = Xxh3::new();
    for message in group {
        hasher.update(&[message.role as u8]);
        hasher.update(split_reasoning(message).1.trim().as_bytes());
    }
    for id in call_ids(group) {
        hasher.update(id.as_bytes());
    }
    hasher.digest()
}

/// Whether both are the same tool calls, or both their results.
pub fn are_of_same_calls(old: &[Message], new: &[Message]) -> bool {
    role_of(old) == role_of(new)
        && call_ids(old).next().is_some()
        && call_ids(old).eq(call_ids(new))
}

/// The bytes that the texts start with in common, and those that they end with. The two may overlap.
fn common_at_ends(one: &str, other: &str) -> usize {
    let ends = one.bytes().rev().zip(other.bytes().rev());
    common_start(one, other) + ends.take_while(|(one, other)| one == other).count()
}

/// Whether half of the shorter text stands at the start or the end of the other too.
pub fn resemble(old: &[Message], new: &[Message]) -> bool {
    let [old_text, new_text] = [old, new].map(text_of);
    let shorter = old_text.len().min(new_text.len());
    role_of(old) == role_of(new) && 2 * common_at_ends(&old_text, &new_text) >= shorter
}

/// Whether the new text is the old one without what stood around it, or without one passage.
pub fn is_pared_down(old: &[Message], new: &[Message]) -> bool {
    let [old, new] = [old, new].map(text_of);
    old.contains(new.trim()) || common_at_ends(&old, &new) >= new.len()
}

pub fn change_between(old: &MessageGroup, new: &MessageGroup) -> Change {
    if is_same(old, new) {
        return Change::None;
    }
    let is_new = |part: &Value| !old.iter().flat_map(Message::media).any(|known| known == part);
    if !call_ids(old).eq(call_ids(new)) || new.iter().flat_map(Message::media).any(is_new) {
        return Change::Replaced;
    }
    if old.len() != new.len() {
        return Change::Edit;
    }
    let changes = old.iter().zip(new.iter()).map(|(old, new)| change_of_message(old, new));
    changes.fold(Change::Harmless, Change::max)
}

fn change_of_message(old: &Message, new: &Message) -> Change {
    let [(old_reasoning, old_text), (new_reasoning, new_text)] = [old, new].map(split_reasoning);
    if old.tool_calls.len() != new.tool_calls.len() || !old.media().eq(new.media()) {
        return Change::Edit;
    }
    let mut change = change_of_text(&old_text, &new_text);
    for (old_call, new_call) in old.tool_calls.iter().zip(&new.tool_calls) {
        let pointers = ["/function/name", "/function/arguments"];
        for pointer in pointers {
            let [old_value, new_value] = [old_call, new_call]
                .map(|call| call.pointer(pointer).and_then(Value::as_str).unwrap_or(""));
            change = change.max(change_of_text(old_value, new_value));
        }
    }
    if !old_reasoning.trim().is_empty() && new_reasoning.trim().is_empty() {
        change = change.max(Change::Reasoning);
    }
    change
}

fn change_of_text(old: &str, new: &str) -> Change {
    if old == new {
        return Change::Harmless;
    }
    // Objects are equal whatever the order of their keys.
    match [old, new].map(serde_json::from_str::<Value>) {
        [Ok(old), Ok(new)] if old == new && (old.is_object() || old.is_array()) => Change::KeyOrder,
        _ => Change::Edit,
    }
}

/// The texts of all the messages and their parts, with a separator between them. It is None if
/// `with_joined_text` could not tell them apart again.
pub fn joined_text(group: &[Message]) -> Option<Cow<'_, str>> {
    let mut texts: Vec<&str> = Vec::new();
    for message in group {
        texts.extend(message.content.as_str());
        let parts = message.content.as_array().into_iter().flatten();
        texts.extend(parts.filter_map(|part| part["text"].as_str()));
    }
    if texts.iter().any(|text| text.contains(SEPARATOR)) {
        return None;
    }
    match texts[..] {
        [] => None,
        [only] => Some(only.into()),
        _ => Some(texts.join(&SEPARATOR.to_string()).into()),
    }
}

/// The messages with these texts in place of their own. A part that is left without text goes.
pub fn with_joined_text(group: &[Message], joined: &str) -> Vec<Message> {
    let mut texts = joined.split(SEPARATOR);
    let mut messages = group.to_vec();
    for message in &mut messages {
        match &mut message.content {
            Value::String(text) => *text = texts.next().unwrap_or("").to_owned(),
            Value::Array(parts) => {
                for part in parts.iter_mut().filter(|part| part["text"].is_string()) {
                    part["text"] = texts.next().unwrap_or("").into();
                }
                parts.retain(|part| {
                    part["text"].as_str().is_none_or(|text| !text.trim().is_empty())
                });
            }
            _ => {}
        }
    }
    messages
}

/// The group with these paragraphs added to its last message.
pub fn with_paragraphs<'a>(
    group: &MessageGroup,
    paragraphs: impl Iterator<Item = &'a str>,
) -> MessageGroup {
    let text = Vec::from_iter(paragraphs).join("\n\n");
    if text.is_empty() {
        return group.clone();
    }
    let mut messages = group.to_vec();
    let last = messages.last_mut().expect("a group has a message");
    match &mut last.content {
        Value::Array(parts) => parts.push(json!({"type": "text", "text": text})),
        content => *content = format!("{}\n\n{text}", content.as_str().unwrap_or("")).into(),
    }
    messages.into()
}
