//! The layouts of records, each in a file of its own, and telling which one a file has.

mod agent_log;
mod message;
mod messages;
mod mooncake;
mod prompts;
mod questions;
mod scraped;
mod sharegpt;
mod ultrachat;
mod weka;
mod wildchat;

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use messages::usual_request_points;
pub use prompts::lines_as_records;

use super::{Document, Notes};
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};

type Record = Map<String, Value>;

/// A file may open with a few records that say nothing of its format.
const RECORDS_LOOKED_AT: usize = 20;

pub trait Format {
    fn name(&self) -> &'static str;

    fn recognises(&self, record: &Record) -> bool;

    /// Which records make up each conversation.
    fn groups(&self, document: &Document) -> Result<Vec<Group>> {
        Ok((0..document.len()).map(|index| Group { id: None, records: vec![index] }).collect())
    }

    /// None for a conversation that is skipped, with a note of why. An empty id gets filled in.
    fn read(
        &self,
        document: &Document,
        records: &[usize],
        notes: &mut Notes,
    ) -> Result<Option<Conversation>>;
}

pub struct Group {
    /// Overrules the id that `read` gives.
    pub id: Option<String>,
    pub records: Vec<usize>,
}

/// In the order of detection: a record with `messages` may have a `prompt` as well.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, clap::ValueEnum, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub enum FormatName {
    #[value(alias = "messages", alias = "openai")]
    Conversations,
    Requests,
    Sharegpt,
    #[value(alias = "lmsys")]
    Wildchat,
    Mooncake,
    Weka,
    AgentLog,
    #[value(alias = "mt-bench")]
    Questions,
    Ultrachat,
    #[value(alias = "openqa", alias = "longalpaca")]
    Prompts,
    #[value(alias = "text", alias = "line_by_line")]
    Lines,
    Generator,
}

impl FormatName {
    fn format(self) -> Option<&'static dyn Format> {
        Some(match self {
            Self::Conversations => &messages::Messages { always_whole: false },
            Self::Requests => &messages::Messages { always_whole: true },
            Self::Sharegpt => &sharegpt::ShareGpt,
            Self::Wildchat => &wildchat::WildChat,
            Self::Mooncake => &mooncake::Mooncake,
            Self::Weka => &weka::Weka,
            Self::AgentLog => &agent_log::AgentLog,
            Self::Questions => &questions::Questions,
            Self::Ultrachat => &ultrachat::UltraChat,
            Self::Prompts | Self::Lines => &prompts::Prompts,
            Self::Generator => return None,
        })
    }
}

pub fn choose(named: Option<FormatName>, document: &Document) -> Result<&'static dyn Format> {
    let known = <FormatName as strum::VariantArray>::VARIANTS.iter();
    let candidates: Vec<_> = known
        .filter(|&&name| named.is_none_or(|named| named == name))
        .filter_map(|name| name.format())
        .collect();
    let first = document.object(0)?;
    let records =
        (0..document.len().min(RECORDS_LOOKED_AT)).map_while(|index| document.object(index).ok());
    let found = records
        .into_iter()
        .find_map(|record| candidates.iter().copied().find(|format| format.recognises(&record)));
    document.take_mended();
    found.ok_or_else(|| {
        let keys: Vec<&str> = first.keys().map(String::as_str).take(20).collect();
        let problem =
            if named.is_some() { "not the format that --format names" } else { "unknown format" };
        Error::input(format!("{problem}; its keys are: {}", keys.join(", ")))
            .at(document.place(0))
            .hint(
                "a record needs one of messages, conversations, conversation, data, turns, \
                 user_questions, question, instruction, prompt, hash_ids or requests; or \
                 conversation_id with role",
            )
    })
}

/// Reads a format that has one record to a conversation, and says where an error is.
fn from_record<T>(
    document: &Document,
    index: usize,
    read: impl FnOnce(Record) -> Result<T>,
) -> Result<T> {
    read(document.object(index)?).map_err(|error| error.at(document.place(index)))
}

/// The first of these keys that holds an id, or else nothing. Numbers are ids too.
fn id_in(record: &Record, keys: &[&str]) -> String {
    keys.iter().find_map(|key| id_text(record.get(*key)?)).unwrap_or_default()
}

fn id_text(id: &Value) -> Option<String> {
    match id {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(_) => Some(with_whole_numbers(id.clone()).to_string()),
        _ => None,
    }
}

/// Data frames write the integers of a column with gaps as `12.0`, and spreadsheets as `"12"`.
fn with_whole_numbers(value: Value) -> Value {
    const LARGEST_EXACT: f64 = (1u64 << 53) as f64;
    match value {
        Value::Array(items) => items.into_iter().map(with_whole_numbers).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (key, with_whole_numbers(field))).collect()
        }
        Value::String(text) => text
            .trim()
            .parse()
            .map_or(text.into(), |number| with_whole_numbers(Value::Number(number))),
        other => other
            .as_f64()
            .filter(|number| number.fract() == 0.0 && number.abs() < LARGEST_EXACT)
            .map_or(other, |number| (number as i64).into()),
    }
}

/// For a trace, which is numbers throughout.
fn numbers_of<T: DeserializeOwned>(document: &Document, index: usize) -> Result<T> {
    from_record(document, index, |record| {
        serde_json::from_value(with_whole_numbers(record.into()))
            .map_err(|error| Error::input(error.to_string()))
    })
}

/// Null is an empty list. Tables often hold a list as a string of JSON.
fn take_list(record: &mut Record, key: &str) -> Result<Vec<Value>> {
    let value = match record.remove(key) {
        Some(Value::String(json)) if json.trim().is_empty() => Some(Value::Null),
        Some(Value::String(json)) => serde_json::from_str(&json).ok(),
        other => other,
    };
    match value {
        Some(Value::Array(items)) => Ok(items),
        Some(Value::Null) => Ok(Vec::new()),
        _ => Err(Error::input(format!("`{key}` is missing or is not a list"))),
    }
}

fn take_optional_list(record: &mut Record, key: &str) -> Result<Vec<Value>> {
    if record.contains_key(key) { take_list(record, key) } else { Ok(Vec::new()) }
}

/// A recorded time or wait, which may be written as text. `unit` is in seconds. Clocks that step
/// back leave negative waits in logs, and those are none.
fn span(value: &Value, key: &str, unit: f64) -> Result<Option<Duration>> {
    /// Room for a Unix time in milliseconds that is taken for seconds.
    const LONGEST_SECONDS: f64 = 1e13;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if value.is_null() || text.trim().is_empty() {
        return Ok(None);
    }
    let seconds = text
        .trim()
        .parse()
        .ok()
        .map(|number: f64| number * unit)
        .filter(|seconds| seconds.abs() <= LONGEST_SECONDS);
    let seconds =
        seconds.ok_or_else(|| Error::input(format!("`{key}` is not a time: expected a number")))?;
    Ok(Some(Duration::from_secs_f64(seconds.max(0.0))))
}
