//! Reading ids, numbers and times, however a table wrote them.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::text::excerpt;

/// An `f64` holds every whole number below this exactly.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;
/// This limit leaves room for a Unix time in milliseconds that is taken for seconds.
const MAX_SECONDS: f64 = 1e13;
/// A Unix time of the years 2001 to 2096 is in this range. Each unit's range is far from the others'.
const UNIX_SECONDS: Range<f64> = 1e9..4e9;

/// The keys under which logs and traces have the moment at which a request was sent.
pub const START_KEYS: [&str; 14] = [
    "startTime",
    "start_time",
    "started_at",
    "timestamp",
    "arrived_at",
    "arrival_time",
    "sent_at",
    "time",
    "ts",
    "t",
    "created_at",
    "created",
    "datetime",
    "date",
];
pub const SECOND: Duration = Duration::from_secs(1);
pub const MILLISECOND: Duration = Duration::from_millis(1);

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

/// Tables and logs often hold a list or an object as a string of JSON.
pub fn parse_if_json(value: Value) -> Value {
    match &value {
        Value::String(text) if text.trim_start().starts_with(['[', '{']) => {
            serde_json::from_str(text).unwrap_or(value)
        }
        _ => value,
    }
}

/// Returns a string's own text, and any other value's JSON.
pub fn text_or_json(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Reads a count of tokens. Null gives None. `key` names it in an error.
pub fn tokens(value: Value, key: &str) -> Result<Option<u32>> {
    let value = normalize_numbers(value);
    serde_json::from_value(value.clone())
        .map_err(|_| Error::input(format!("`{key}` is not a number of tokens: {value}")))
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

/// Reads when something happened: a date with a time, a Unix time in any unit, or else a number of
/// `unit` since the recording began. A date without a zone is taken to be in UTC.
pub fn moment(value: &Value, key: &str, unit: Duration) -> Result<Option<Duration>> {
    let text = text_or_json(value);
    let text = text.trim();
    if value.is_null() || text.is_empty() {
        return Ok(None);
    }
    if let Ok(number) = text.parse::<f64>() {
        let mut units = [1.0, 1e-3, 1e-6, 1e-9].into_iter();
        let of_unix_time = units.find(|own| UNIX_SECONDS.contains(&(number * own)));
        return duration(value, key, of_unix_time.unwrap_or(unit.as_secs_f64()));
    }
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse()?);
    match text.parse::<Timestamp>().or_else(in_utc).map(|time| time.as_duration().try_into()) {
        Ok(Ok(since_epoch)) => Ok(Some(since_epoch)),
        _ => Err(Error::input(format!("`{key}` is not a time: {}", excerpt(text, 40)))
            .hint("give a number, or a date such as 2025-01-31 14:05:09.25")),
    }
}

pub fn is_since_epoch(moment: Duration) -> bool {
    moment.as_secs_f64() >= UNIX_SECONDS.start
}

/// Returns None unless both moments are known. An end that lies before the start gives zero.
pub fn time_between(start: Option<Duration>, end: Option<Duration>) -> Option<Duration> {
    Some(end?.saturating_sub(start?))
}

/// Turns the moments at which one stream's requests were sent into its turns' delays.
#[derive(Default)]
pub struct Schedule {
    has_begun: bool,
    latest_end: Option<Duration>,
}

impl Schedule {
    /// The first turn's delay is its start. A later one's is the `wait` that was recorded before it, or
    /// else the time since the previous request's end.
    pub fn next(
        &mut self,
        start: Option<Duration>,
        wait: Option<Duration>,
        latency: Option<Duration>,
    ) -> Option<Duration> {
        let previous_end = self.latest_end;
        let own_start = wait.zip(previous_end).map(|(wait, end)| end + wait).or(start);
        self.latest_end = own_start.map(|start| start + latency.unwrap_or_default());
        if !std::mem::replace(&mut self.has_begun, true) {
            return start;
        }
        wait.or(time_between(previous_end, start))
    }
}
