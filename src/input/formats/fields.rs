//! Reading ids, numbers, lists and times from records, however a table wrote them.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::input::document::JsonObject;

/// An `f64` holds every whole number below this exactly.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;
/// This limit leaves room for a Unix time in milliseconds that is taken for seconds.
const MAX_SECONDS: f64 = 1e13;

/// Returns the id under the first of these keys that holds one, or else an empty string.
pub fn first_id(record: &JsonObject, keys: &[&str]) -> String {
    keys.iter().find_map(|key| id_text(record.get(*key)?)).unwrap_or_default()
}

/// An id is a number, or text that is not empty.
pub fn id_text(id: &Value) -> Option<String> {
    match id {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(_) => Some(normalize_numbers(id.clone()).to_string()),
        _ => None,
    }
}

/// Turns text that is a number into that number, and whole floats into integers, at any depth.
/// Data frames write the integers of a column with gaps as `12.0`, and spreadsheets as `"12"`.
pub fn normalize_numbers(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(normalize_numbers).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (key, normalize_numbers(field))).collect()
        }
        Value::String(text) => match text.trim().parse() {
            Ok(number) => normalize_numbers(Value::Number(number)),
            Err(_) => Value::String(text),
        },
        other => match other.as_f64() {
            Some(number) if number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER => {
                Value::from(number as i64)
            }
            _ => other,
        },
    }
}

/// Deserializes a trace's record. Its numbers are normalized first, as it holds little else.
pub fn parse_trace_record<T: DeserializeOwned>(record: JsonObject) -> Result<T> {
    serde_json::from_value(normalize_numbers(record.into()))
        .map_err(|error| Error::input(error.to_string()))
}

/// Removes a list from a record. Tables often hold a list as a string of JSON, so that is accepted
/// too. Null and a blank string are an empty list.
pub fn take_list(record: &mut JsonObject, key: &str) -> Result<Vec<Value>> {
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

/// Works as `take_list` does, but takes a missing key for an empty list.
pub fn take_optional_list(record: &mut JsonObject, key: &str) -> Result<Vec<Value>> {
    if record.contains_key(key) { take_list(record, key) } else { Ok(Vec::new()) }
}

/// Returns the text under a key, unless it is blank.
pub fn non_blank_text<'a>(record: &'a JsonObject, key: &str) -> Option<&'a str> {
    let text = record.get(key)?.as_str()?;
    if text.trim().is_empty() { None } else { Some(text) }
}

/// Returns a string's own text, and any other value's JSON.
pub fn text_or_json(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Reads a recorded time or wait in seconds. `key` names it in an error.
pub fn seconds(value: &Value, key: &str) -> Result<Option<Duration>> {
    duration(value, key, 1.0)
}

/// Reads a recorded time or wait in milliseconds. `key` names it in an error.
pub fn milliseconds(value: &Value, key: &str) -> Result<Option<Duration>> {
    duration(value, key, 0.001)
}

/// The number may be written as text. Null and blank text give None.
fn duration(value: &Value, key: &str, seconds_per_unit: f64) -> Result<Option<Duration>> {
    let text = text_or_json(value);
    if value.is_null() || text.trim().is_empty() {
        return Ok(None);
    }
    if let Ok(number) = text.trim().parse::<f64>() {
        let seconds = number * seconds_per_unit;
        if seconds.abs() <= MAX_SECONDS {
            // Clocks that step back leave negative waits in logs, and those count as zero.
            return Ok(Some(Duration::from_secs_f64(seconds.max(0.0))));
        }
    }
    Err(Error::input(format!("`{key}` is not a time: expected a number")))
}
