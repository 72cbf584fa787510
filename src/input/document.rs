//! A JSON array, JSON Lines or one JSON object, cut into records that are parsed on demand.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use rayon::prelude::*;
use serde::de::{Deserialize, DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::size_limit::check_records;
use crate::base::error::{Error, Result};

pub type JsonObject = Map<String, Value>;

/// The length of an escape such as `\ud83d`.
const UNICODE_ESCAPE_LEN: usize = 6;

pub struct Document<'a> {
    text: &'a str,
    /// Whether the text's lines are those of a file that someone could open. Parquet has none.
    has_lines: bool,
    /// Each record's JSON, as a slice of `text`.
    records: Vec<&'a RawValue>,
    /// Whether a lone surrogate has been replaced since the last `take_mended`.
    mended: Cell<bool>,
}

impl<'a> Document<'a> {
    /// Checks the syntax of the whole text. A document has at least one record.
    pub fn parse(text: &'a str, has_lines: bool) -> Result<Self> {
        let records: serde_json::Result<Vec<&RawValue>> = if text.trim_start().starts_with('[') {
            serde_json::from_str(text)
        } else {
            serde_json::Deserializer::from_str(text).into_iter().collect()
        };
        let records = records.map_err(syntax_error)?;
        if records.is_empty() {
            return Err(Error::input("the file is empty: it holds no conversations"));
        }
        check_records(records.len())?;
        Ok(Self { text, has_lines, records, mended: Cell::new(false) })
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Says where a record is, in the terms of someone who has the file open.
    pub fn place(&self, index: usize) -> String {
        if !self.has_lines {
            return format!("row {}", index + 1);
        }
        let offset = self.records[index].get().as_ptr().addr() - self.text.as_ptr().addr();
        let line = memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset]).count() + 1;
        format!("record {} (line {line})", index + 1)
    }

    /// Returns whether a record has had to be mended since the last call.
    pub fn take_mended(&self) -> bool {
        self.mended.take()
    }

    /// Parses a whole record.
    pub fn object(&self, index: usize) -> Result<JsonObject> {
        self.deserialize(index)
    }

    /// Parses a record and passes it to `read`. An error from `read` is given the record's place.
    pub fn read_object<T>(
        &self,
        index: usize,
        read: impl FnOnce(JsonObject) -> Result<T>,
    ) -> Result<T> {
        let record = self.object(index)?;
        read(record).map_err(|error| error.at(self.place(index)))
    }

    /// Parses the fields of a record that `T` names, and passes quickly over the rest.
    pub fn deserialize<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        let json = self.records[index].get();
        if !json.starts_with('{') {
            return Err(Error::input("expected an object in braces").at(self.place(index)));
        }
        if let Ok(record) = serde_json::from_str(json) {
            return Ok(record);
        }
        match serde_json::from_str(&replace_lone_surrogates(json)) {
            Ok(record) => {
                self.mended.set(true);
                Ok(record)
            }
            Err(error) => Err(record_error(&error).at(self.place(index))),
        }
    }

    /// Works as `deserialize` does, for a `T` that borrows from the text, which is not mended.
    pub fn borrow_fields<T: Deserialize<'a>>(&self, index: usize) -> Result<T> {
        serde_json::from_str(self.records[index].get())
            .map_err(|error| record_error(&error).at(self.place(index)))
    }

    /// Returns one field of every record, with null where a record lacks it.
    pub fn field_of_each(&self, key: &str) -> Vec<Value> {
        self.records
            .par_iter()
            .map(|record| find_field(record.get(), key, true).unwrap_or_default())
            .collect()
    }
}

/// Reads a file's text only up to that key.
pub fn first_record_has_key(text: &str, key: &str) -> bool {
    let text = text.trim_start();
    find_field(text.strip_prefix('[').unwrap_or(text), key, false).is_some()
}

fn syntax_error(error: serde_json::Error) -> Error {
    let hint = if error.is_eof() {
        "the file ends too early; was its download cut short?"
    } else {
        "the file must be a JSON array or JSON Lines; for a prompt on each line, pass \
         --format lines"
    };
    Error::input(format!("not valid JSON: {error}")).hint(hint)
}

/// Leaves out the parser's line number, which counts from the start of the record and not the file.
fn record_error(error: &serde_json::Error) -> Error {
    let message =
        error.to_string().replace("recursion limit exceeded", "nested over 128 levels deep");
    match message.split_once(" at line ") {
        Some((problem, _)) => Error::input(problem),
        None => Error::input(message),
    }
}

/// Reads an object only up to `key`. A record's id, for one, is usually its first key.
/// The value is null unless it is wanted.
fn find_field(json: &str, key: &str, wants_value: bool) -> Option<Value> {
    let mut found = None;
    let finder = FieldFinder { key, wants_value, found: &mut found };
    // The parser reports an object that is left half read as an error, which doesn't matter here.
    let _ = serde_json::Deserializer::from_str(json).deserialize_map(finder);
    found
}

struct FieldFinder<'a> {
    key: &'a str,
    wants_value: bool,
    found: &'a mut Option<Value>,
}

impl<'de> Visitor<'de> for FieldFinder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> std::result::Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            if key == self.key {
                *self.found =
                    Some(if self.wants_value { fields.next_value()? } else { Value::Null });
                break;
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

/// Replaces each escape of an unpaired UTF-16 surrogate with that of U+FFFD. Scraped chats hold
/// halves of emoji, which JSON allows and Rust's strings do not.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    let mut mended = Cow::Borrowed(json);
    let mut position = 0;
    while let Some(escape) = next_backslash(json, position) {
        let escape_end = escape + UNICODE_ESCAPE_LEN;
        match (code_unit_at(json, escape), code_unit_at(json, escape_end)) {
            // A high surrogate and a low one are a whole character.
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => {
                position = escape_end + UNICODE_ESCAPE_LEN;
            }
            (Some(0xD800..=0xDFFF), _) => {
                mended.to_mut().replace_range(escape..escape_end, "\\uFFFD");
                position = escape_end;
            }
            // The escaped character is skipped too, because it may be another backslash.
            _ => position = escape + 2,
        }
    }
    mended
}

fn next_backslash(json: &str, from: usize) -> Option<usize> {
    let rest = json.as_bytes().get(from..)?;
    Some(from + memchr::memchr(b'\\', rest)?)
}

/// Returns the UTF-16 code unit of the `\uXXXX` escape at `position`, if there is one.
fn code_unit_at(json: &str, position: usize) -> Option<u16> {
    let escape = json.get(position..position + UNICODE_ESCAPE_LEN)?;
    u16::from_str_radix(escape.strip_prefix("\\u")?, 16).ok()
}
