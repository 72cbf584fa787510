//! Reading one object of a config, with errors that give the key's full path.

use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::text::{grouped, suggestion};
use crate::input::record::JsonObject;

pub struct ConfigSection<'a> {
    /// The section's path with a trailing dot, such as `prompt_input.`. The root's is empty.
    path: String,
    fields: &'a JsonObject,
}

impl<'a> ConfigSection<'a> {
    pub fn root(fields: &'a JsonObject) -> Self {
        Self { path: String::new(), fields }
    }

    /// Refuses any other key, because a misspelt one would silently change the workload.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        for key in self.fields.keys() {
            if !known.contains(&key.as_str()) {
                let error = Error::input(format!("unknown key `{}{key}`", self.path));
                return Err(error.hint(suggestion(key, known)));
            }
        }
        Ok(())
    }

    /// Whether the key is present and not null.
    pub fn has(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn get(&self, key: &str) -> Result<&'a Value> {
        self.fields.get(key).ok_or_else(|| self.invalid(key, "is missing"))
    }

    pub fn section(&self, key: &str) -> Result<ConfigSection<'a>> {
        let Some(fields) = self.get(key)?.as_object() else {
            return Err(self.invalid(key, "must be an object"));
        };
        Ok(ConfigSection { path: format!("{}{key}.", self.path), fields })
    }

    /// Parses the section under `key`, if there is one.
    pub fn parse_optional<T>(
        &self,
        key: &str,
        parse: fn(&ConfigSection) -> Result<T>,
    ) -> Result<Option<T>> {
        if !self.has(key) {
            return Ok(None);
        }
        parse(&self.section(key)?).map(Some)
    }

    pub fn text(&self, key: &str) -> Result<&'a str> {
        self.get(key)?.as_str().ok_or_else(|| self.invalid(key, "must be text"))
    }

    /// Reads one file name or a list of them. An absent key is an empty list.
    pub fn file_names(&self, key: &str) -> Result<Vec<&'a str>> {
        let names = match self.fields.get(key) {
            None | Some(Value::Null) => Some(Vec::new()),
            Some(Value::String(name)) => Some(vec![name.as_str()]),
            Some(Value::Array(items)) => items.iter().map(Value::as_str).collect(),
            Some(_) => None,
        };
        names.ok_or_else(|| self.invalid(key, "must be a list of file names"))
    }

    /// Reads true or false. An absent key is false.
    pub fn boolean(&self, key: &str) -> Result<bool> {
        if !self.has(key) {
            return Ok(false);
        }
        self.get(key)?.as_bool().ok_or_else(|| self.invalid(key, "must be true or false"))
    }

    /// Reads a number that passes `is_valid`. `rule` puts that check into words for the error.
    pub fn number(&self, key: &str, rule: &str, is_valid: impl Fn(f64) -> bool) -> Result<f64> {
        let value = self.get(key)?;
        match value.as_f64() {
            Some(number) if is_valid(number) => Ok(number),
            _ => Err(self.invalid(key, &format!("must be {rule}, not {value}"))),
        }
    }

    /// Reads a whole number from `min` to `max`, both included.
    pub fn whole_number(&self, key: &str, min: u64, max: u64) -> Result<u64> {
        let rule = format!("a whole number from {} to {}", grouped(min), grouped(max));
        let range = min as f64..=max as f64;
        let number = self.number(key, &rule, |n| n.fract() == 0.0 && range.contains(&n))?;
        Ok(number as u64)
    }

    /// Makes an error of the key's full path followed by `problem`.
    pub fn invalid(&self, key: &str, problem: &str) -> Error {
        Error::input(format!("`{}{key}` {problem}", self.path))
    }
}
