//! An object of the input, from which a reader takes what it uses.
//!
//! What is sent must be what the file means, or the user must be told. So a record that is dropped
//! notes each key that is still in it and seems to matter. No reader can forget that.

use std::time::Duration;

use serde_json::{Map, Value};

use super::notes::{InputNote, Notes};
use super::unused::seems_to_matter;
use super::values::{self, id_text};
use crate::base::error::{Error, Result};

pub type JsonObject = Map<String, Value>;

pub struct Record<'a> {
    fields: JsonObject,
    notes: &'a Notes,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        for (key, value) in &self.fields {
            if seems_to_matter(key, value) {
                self.notes.add_unused(key);
            }
        }
    }
}

impl<'a> Record<'a> {
    pub fn new(fields: JsonObject, notes: &'a Notes) -> Self {
        Self { fields, notes }
    }

    /// Makes a record of an object that was taken from this one. Tables and logs often hold an object
    /// as a string of JSON, so that is accepted too.
    pub fn child(&self, value: Value) -> Result<Record<'a>> {
        match values::parse_if_json(value) {
            Value::Object(fields) => Ok(Self::new(fields, self.notes)),
            _ => Err(Error::input("expected an object in braces")),
        }
    }

    pub fn notes(&self) -> &Notes {
        self.notes
    }

    pub fn note(&self, note: InputNote) {
        self.notes.add(note);
    }

    /// Looks at a value without using it. It is null if the key is missing.
    pub fn peek(&self, key: &str) -> &Value {
        self.fields.get(key).unwrap_or(&Value::Null)
    }

    pub fn has(&self, key: &str) -> bool {
        !self.peek(key).is_null()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// The value is null if the key is missing.
    pub fn take(&mut self, key: &str) -> Value {
        self.fields.shift_remove(key).unwrap_or_default()
    }

    /// The first of the keys that has a value, or else the very first.
    pub fn first_of<'k>(&self, keys: &[&'k str]) -> &'k str {
        keys.iter().find(|key| self.has(key)).unwrap_or(&keys[0])
    }

    /// Takes the value of the first of the keys that has one, and leaves the others.
    pub fn take_first(&mut self, keys: &[&str]) -> Value {
        self.take(self.first_of(keys))
    }

    /// Takes all that is left, for a part of the input that is passed on as it is.
    pub fn take_rest(&mut self) -> JsonObject {
        std::mem::take(&mut self.fields)
    }

    /// Declares that these keys say nothing more of the requests.
    pub fn ignore(&mut self, keys: &[&str]) {
        self.fields.retain(|key, _| !keys.contains(&key.as_str()));
    }

    /// Declares that no key that is left needs a note, as when the whole record is skipped with one.
    pub fn ignore_rest(&mut self) {
        self.fields.clear();
    }

    /// Notes every key that is left, for an object that has no labels.
    pub fn note_rest(&mut self) {
        for (key, _) in self.take_rest().iter().filter(|(_, value)| !value.is_null()) {
            self.notes.add_unused(key);
        }
    }

    /// Takes a text, unless it is blank. Any other value stays.
    pub fn text(&mut self, key: &str) -> Option<String> {
        let text = self.peek(key).as_str()?;
        if text.trim().is_empty() {
            return None;
        }
        match self.take(key) {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// Takes all these keys, and returns the first id among their values.
    pub fn id(&mut self, keys: &[&str]) -> Option<String> {
        let id = keys.iter().find_map(|key| id_text(self.peek(key)));
        self.ignore(keys);
        id
    }

    /// Takes a list, which may be a string of JSON. Null and a blank string are an empty list.
    pub fn list(&mut self, key: &str) -> Result<Vec<Value>> {
        match self.fields.shift_remove(key).map(values::parse_if_json) {
            Some(Value::Array(items)) => Ok(items),
            Some(Value::Null) => Ok(Vec::new()),
            Some(Value::String(text)) if text.trim().is_empty() => Ok(Vec::new()),
            _ => Err(Error::input(format!("`{key}` is missing or is not a list"))),
        }
    }

    /// Works as `list` does, but takes a missing key for an empty list.
    pub fn optional_list(&mut self, key: &str) -> Result<Vec<Value>> {
        if self.has(key) { self.list(key) } else { Ok(Vec::new()) }
    }

    /// Takes a count of tokens from the first of the keys that has one.
    pub fn tokens(&mut self, keys: &[&str]) -> Result<Option<u32>> {
        let key = self.first_of(keys);
        values::tokens(self.take(key), key)
    }

    pub fn seconds(&mut self, key: &str) -> Result<Option<Duration>> {
        values::seconds(&self.take(key), key)
    }

    pub fn milliseconds(&mut self, key: &str) -> Result<Option<Duration>> {
        values::milliseconds(&self.take(key), key)
    }

    /// Takes a moment, as `values::moment` reads it, from the first of the keys that has one.
    pub fn moment(&mut self, keys: &[&str], unit: Duration) -> Result<Option<Duration>> {
        let key = self.first_of(keys);
        values::moment(&self.take(key), key, unit)
    }
}
