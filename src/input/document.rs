//! A JSON array, JSON Lines or one JSON object, cut into records that are parsed on demand.

use std::borrow::Cow;
use std::fmt;

use rayon::prelude::*;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::notes::{self, Notes};
use super::record::{JsonObject, Record};
use super::size_limit::check_records;
use super::unused::has_telling_name;
use crate::base::error::{Error, Result};

/// The length of an escape such as `\ud83d`.
const UNICODE_ESCAPE_LEN: usize = 6;

pub struct Document<'a> {
    text: &'a str,
    origin: Origin,
    offset: Offset,
    /// Each record's JSON, as a slice of `text`.
    records: Vec<&'a RawValue>,
    /// Whether the records are the items of one JSON array.
    is_list: bool,
    /// The error of a last line that stops in the middle.
    cut: Option<Error>,
}

/// What the JSON was made from.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// Its lines are those of the file, as a table's are too.
    Text,
    Table,
    Parquet,
}

/// How much of a file comes before a part of its text.
#[derive(Clone, Copy, Default)]
pub struct Offset {
    pub lines: usize,
    pub records: usize,
}

impl<'a> Document<'a> {
    /// Checks the syntax of the whole text. A document has at least one record.
    pub fn parse(text: &'a str, origin: Origin) -> Result<Self> {
        let document = Self::parse_part(text, origin, Offset::default())?;
        if document.records.is_empty() {
            let empty = Error::input("the file is empty: it holds no conversations");
            return Err(document.cut.unwrap_or(empty));
        }
        Ok(document)
    }

    /// Parses some whole lines of a file, which may hold no record.
    pub fn parse_part(text: &'a str, origin: Origin, offset: Offset) -> Result<Self> {
        let mut document =
            Self { text, origin, offset, records: Vec::new(), is_list: false, cut: None };
        // Most lists are the whole file, and are parsed only once.
        if text.trim_start().starts_with('[')
            && let Ok(items) = serde_json::from_str(text)
        {
            check_records(Vec::len(&items))?;
            return Ok(Self { records: items, is_list: true, ..document });
        }
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        while let Some(value) = values.next() {
            match value {
                Ok(record) => document.records.push(record),
                Err(error) => {
                    let is_last_line = !text[values.byte_offset()..].trim().contains('\n');
                    let is_cut = error.is_eof() && is_last_line;
                    let error = syntax_error(&error, offset);
                    if !is_cut {
                        return Err(error);
                    }
                    document.cut = Some(error);
                    break;
                }
            }
        }
        check_records(document.records.len())?;
        Ok(document)
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn is_list(&self) -> bool {
        self.is_list
    }

    pub fn has_record_on_each_line(&self) -> bool {
        self.cut.is_none() && self.records.iter().all(|record| !record.get().contains('\n'))
    }

    /// The error that a last line would be, if it stops in the middle. It is not among the records.
    pub fn cut_error(&self) -> Option<&Error> {
        self.cut.as_ref()
    }

    /// Says where a record is, in the terms of someone who has the file open.
    pub fn place(&self, index: usize) -> String {
        let number = self.offset.records + index + 1;
        if self.origin == Origin::Parquet {
            return format!("row {number}");
        }
        let offset = self.records[index].get().as_ptr().addr() - self.text.as_ptr().addr();
        let line = memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset]).count() + 1;
        format!("record {number} (line {})", self.offset.lines + line)
    }

    /// Parses a record only to see what it is like. What is to be sent must come from `read`.
    pub fn peek(&self, index: usize) -> Result<JsonObject> {
        self.object(index, &Notes::default())
    }

    /// Parses a record and passes it to `read`. An error from `read` is given the record's place.
    pub fn read<'n, T>(
        &self,
        index: usize,
        notes: &'n Notes,
        read: impl FnOnce(Record<'n>) -> Result<T>,
    ) -> Result<T> {
        let record = Record::new(self.object(index, notes)?, notes);
        read(record).map_err(|error| error.at(self.place(index)))
    }

    /// A record that is a bare list is a conversation's messages, and a bare text is a prompt.
    fn object(&self, index: usize, notes: &Notes) -> Result<JsonObject> {
        let json = self.records[index].get();
        let value = serde_json::from_str(json).or_else(|_| {
            notes.add(notes::LONE_SURROGATE);
            serde_json::from_str(&replace_lone_surrogates(json))
        });
        let (key, value) =
            match value.map_err(|error| record_error(&error).at(self.place(index)))? {
                Value::Object(fields) => return Ok(fields),
                list @ Value::Array(_) if list[0].is_object() => ("messages", list),
                text @ Value::String(_) if self.is_list => ("prompt", text),
                _ => return Err(Error::input("expected an object in braces").at(self.place(index))),
            };
        Ok(JsonObject::from_iter([(key.to_owned(), value)]))
    }

    /// Parses a large record into a `T` that borrows from the text, which is not mended. The keys that
    /// `T` lacks are noted as a `Record` notes them, but for the `redundant` ones.
    pub fn borrow_fields<T: Deserialize<'a>>(
        &self,
        index: usize,
        redundant: &[&str],
        notes: &Notes,
    ) -> Result<T> {
        let mut parser = serde_json::Deserializer::from_str(self.records[index].get());
        let on_unused = |path: serde_ignored::Path| {
            if let serde_ignored::Path::Map { key, .. } = path
                && !redundant.contains(&key.as_str())
                && has_telling_name(&key)
            {
                notes.add_unused(&key);
            }
        };
        serde_ignored::deserialize(&mut parser, on_unused)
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

fn syntax_error(error: &serde_json::Error, offset: Offset) -> Error {
    let hint = if error.is_eof() {
        "the file ends too early; was its download cut short?"
    } else {
        "the file must be a JSON array or JSON Lines; for a prompt on each line, pass \
         --format lines"
    };
    let problem = record_error(error).message;
    let line = offset.lines + error.line();
    let column = error.column();
    Error::input(format!("not valid JSON: {problem} at line {line} column {column}")).hint(hint)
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
