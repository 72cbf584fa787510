//! A JSON array, JSON Lines or one JSON object, cut into records that are parsed on demand.

use std::borrow::Cow;
use std::cell::Cell;

use rayon::prelude::*;
use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::base::error::{Error, Result};

pub struct Document<'a> {
    text: &'a str,
    /// Whether the text's lines are those of a file that someone could open.
    has_lines: bool,
    records: Vec<&'a RawValue>,
    mended: Cell<bool>,
}

impl<'a> Document<'a> {
    /// Checks the syntax of the whole text. There is at least one record.
    pub fn parse(text: &'a str, has_lines: bool) -> Result<Self> {
        let records: serde_json::Result<Vec<&RawValue>> = if text.trim_start().starts_with('[') {
            serde_json::from_str(text)
        } else {
            serde_json::Deserializer::from_str(text).into_iter().collect()
        };
        let records = records.map_err(|error| {
            let hint = match error.is_eof() {
                true => "the file ends too early; was its download cut short?",
                false => {
                    "the file must be a JSON array or JSON Lines; for a prompt on each line, pass \
                     --format lines"
                }
            };
            Error::input(format!("not valid JSON: {error}")).hint(hint)
        })?;
        if records.is_empty() {
            return Err(Error::input("the file is empty: it holds no conversations"));
        }
        Ok(Self { text, has_lines, records, mended: Cell::new(false) })
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Where a record is, in the terms of someone who has the file open.
    pub fn place(&self, index: usize) -> String {
        if !self.has_lines {
            return format!("row {}", index + 1);
        }
        let offset = self.records[index].get().as_ptr().addr() - self.text.as_ptr().addr();
        let line = memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset]).count() + 1;
        format!("record {} (line {line})", index + 1)
    }

    /// Whether a record has had to be mended since this was last asked.
    pub fn take_mended(&self) -> bool {
        self.mended.take()
    }

    pub fn object(&self, index: usize) -> Result<Map<String, Value>> {
        self.fields(index)
    }

    /// One field of every record, or null. It reads each only up to that key, which for a
    /// record's id is usually the first.
    pub fn field_of_each(&self, key: &str) -> Vec<Value> {
        let field = |record: &&RawValue| {
            let mut found = Value::Null;
            // Leaving the object half read is an error to the parser, and of no concern here.
            let _ = serde_json::Deserializer::from_str(record.get())
                .deserialize_map(FindField { key, found: &mut found });
            found
        };
        self.records.par_iter().map(field).collect()
    }

    /// Parses the fields that `T` names, and passes quickly over the rest.
    pub fn fields<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        let json = self.records[index].get();
        if !json.starts_with('{') {
            return Err(Error::input("expected an object in braces").at(self.place(index)));
        }
        serde_json::from_str(json)
            .or_else(|_| {
                serde_json::from_str(&replace_lone_surrogates(json))
                    .inspect(|_| self.mended.set(true))
            })
            .map_err(|error| {
                // The error's own line number counts from the start of the record.
                let message = error
                    .to_string()
                    .replace("recursion limit exceeded", "nested over 128 levels deep");
                Error::input(message.split(" at line ").next().unwrap_or(&message))
                    .at(self.place(index))
            })
    }
}

struct FindField<'a> {
    key: &'a str,
    found: &'a mut Value,
}

impl<'de> Visitor<'de> for FindField<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> std::result::Result<(), A::Error> {
        while let Some(key) = fields.next_key::<String>()? {
            if key == self.key {
                *self.found = fields.next_value()?;
                break;
            }
            fields.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}

/// Scraped chats hold halves of emoji, which JSON allows and Rust's strings do not.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit_at = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut mended = Cow::Borrowed(json);
    let mut at = 0;
    while let Some(found) = json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match (unit_at(at), unit_at(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                mended.to_mut().replace_range(at..at + 6, "\\uFFFD");
                6
            }
            _ => 2,
        };
    }
    mended
}
