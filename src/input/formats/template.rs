//! `--prompt-template`: a prompt that is built from any record's fields.

use serde_json::Value;

use super::format::Format;
use super::prompts::single_request;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::input::api::instructions;
use crate::input::document::Document;
use crate::input::notes::Notes;
use crate::input::record::{JsonObject, Record};
use crate::input::unused::seems_to_matter;
use crate::input::values::text_or_json;

/// A suggested template leaves out a key with one of these words, as it is likely the answer.
const ANSWER_WORDS: [&str; 6] =
    ["answer", "response", "output", "completion", "solution", "target"];

#[derive(Clone, Debug)]
pub struct PromptTemplate(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Field(String),
}

impl PromptTemplate {
    /// `{name}` is a field, and `{{` and `}}` are braces. A shell leaves `\n` and `\t` as they are,
    /// so they are read here.
    pub fn parse(template: &str) -> Result<Self> {
        let invalid = |problem: &str| {
            Error::usage(format!("--prompt-template {problem}"))
                .hint("name a record's field as in '{question}', and write a brace as {{ or }}")
        };
        let escapes = [("{{", "{"), ("}}", "}"), ("\\n", "\n"), ("\\t", "\t"), ("\\\\", "\\")];
        let mut pieces = Vec::new();
        let mut text = String::new();
        let mut rest = template;
        while let Some(first) = rest.chars().next() {
            if let Some((escape, meaning)) = escapes.iter().find(|(own, _)| rest.starts_with(own)) {
                text += meaning;
                rest = &rest[escape.len()..];
            } else if first == '{' {
                let (name, after) = rest[1..]
                    .split_once('}')
                    .ok_or_else(|| invalid("has a { that is never closed"))?;
                pieces.extend([
                    Piece::Text(std::mem::take(&mut text)),
                    Piece::Field(name.trim().into()),
                ]);
                rest = after;
            } else {
                text.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
        if pieces.is_empty() {
            return Err(invalid("names no field"));
        }
        pieces.push(Piece::Text(text));
        Ok(Self(pieces))
    }

    fn read_record(&self, mut record: Record) -> Result<Conversation> {
        let mut prompt = String::new();
        let mut used = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Text(text) => prompt += text,
                Piece::Field(name) => {
                    let (key, value) = find(&record, name)?;
                    prompt += &as_text(value);
                    used.push(key.to_owned());
                }
            }
        }
        record.ignore(&Vec::from_iter(used.iter().map(String::as_str)));
        let mut messages = Vec::from_iter(instructions(&mut record, &["system", "system_prompt"]));
        messages.push(Message::new(Role::User, prompt));
        single_request(messages, &mut record)
    }
}

impl Format for PromptTemplate {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        document.read(indices[0], notes, |record| self.read_record(record)).map(Some)
    }
}

/// Returns the record's key and the value that a name stands for. `choices.0` is a part of `choices`.
fn find<'a>(record: &'a Record, name: &str) -> Result<(&'a str, &'a Value)> {
    let key_of = |name: &str| {
        let exact = record.keys().find(|key| *key == name);
        exact.or_else(|| record.keys().find(|key| key.to_lowercase() == name.to_lowercase()))
    };
    if let Some(key) = key_of(name) {
        return Ok((key, record.peek(key)));
    }
    if let Some((first, path)) = name.split_once('.')
        && let Some(key) = key_of(first)
        && let Some(value) = record.peek(key).pointer(&format!("/{}", path.replace('.', "/")))
    {
        return Ok((key, value));
    }
    let keys = Vec::from_iter(record.keys()).join(", ");
    Err(Error::input(format!(
        "--prompt-template names {{{name}}}, and the record's keys are: {keys}"
    )))
}

/// A list has an item on each line, and a choice such as `{label, text}` is its text.
fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_text)).join("\n"),
        _ if value["text"].is_string() => as_text(&value["text"]),
        other => text_or_json(other),
    }
}

/// A template of the record's texts, with the longest first as a passage comes before its question.
pub fn suggestion(record: &JsonObject) -> Option<String> {
    let mut texts: Vec<(String, &Value)> = Vec::new();
    for (key, value) in record {
        match value.as_object() {
            Some(fields) => {
                texts.extend(fields.iter().map(|(own, field)| (format!("{key}.{own}"), field)))
            }
            None => texts.push((key.clone(), value)),
        }
    }
    texts.retain(|(key, value)| {
        (value.is_string() || value[0].is_string() || value[0]["text"].is_string())
            && (seems_to_matter(key, value) || as_text(value).contains(' '))
            && !ANSWER_WORDS.iter().any(|word| key.to_lowercase().contains(word))
            && key.len() <= 40
            && !key.contains(['\'', '{', '}'])
    });
    texts.sort_by_key(|(_, value)| std::cmp::Reverse(value.as_str().map(str::len)));
    let fields = Vec::from_iter(texts.iter().take(4).map(|(key, _)| format!("{{{key}}}")));
    if fields.is_empty() { None } else { Some(fields.join("\\n\\n")) }
}
