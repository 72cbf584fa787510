//! Reading one object of a config, with errors that give the key's full path.

use serde_json::{Map, Value};

use crate::base::error::{Error, Result};
use crate::base::text::grouped;
use crate::base::text::suggestion;

pub struct Section<'a> {
    /// Empty, or the path with a trailing dot.
    path: String,
    fields: &'a Map<String, Value>,
}

impl<'a> Section<'a> {
    pub fn root(fields: &'a Map<String, Value>) -> Self {
        Self { path: String::new(), fields }
    }

    /// Refuses other keys: a misspelt one would silently change the workload.
    pub fn allowing(self, known: &[&str]) -> Result<Self> {
        match self.fields.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Error::input(format!("unknown key `{}{key}`", self.path))
                .hint(suggestion(key, known))),
            None => Ok(self),
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn get(&self, key: &str) -> Result<&'a Value> {
        self.fields.get(key).ok_or_else(|| self.invalid(key, "is missing"))
    }

    pub fn section(&self, key: &str) -> Result<Section<'a>> {
        let fields =
            self.get(key)?.as_object().ok_or_else(|| self.invalid(key, "must be an object"))?;
        Ok(Section { path: format!("{}{key}.", self.path), fields })
    }

    pub fn text(&self, key: &str) -> Result<&'a str> {
        self.get(key)?.as_str().ok_or_else(|| self.invalid(key, "must be text"))
    }

    /// Empty when absent.
    pub fn texts(&self, key: &str) -> Result<Vec<&'a str>> {
        let texts = match self.fields.get(key) {
            None | Some(Value::Null) => Some(Vec::new()),
            Some(Value::String(only)) => Some(vec![only.as_str()]),
            Some(other) => {
                other.as_array().and_then(|items| items.iter().map(Value::as_str).collect())
            }
        };
        texts.ok_or_else(|| self.invalid(key, "must be a list of file names"))
    }

    /// Off when absent.
    pub fn switch(&self, key: &str) -> Result<bool> {
        match self.has(key) {
            true => {
                self.get(key)?.as_bool().ok_or_else(|| self.invalid(key, "must be true or false"))
            }
            false => Ok(false),
        }
    }

    /// `rule` puts what `holds` checks into words.
    pub fn number(&self, key: &str, rule: &str, holds: impl Fn(f64) -> bool) -> Result<f64> {
        let value = self.get(key)?;
        let number = value.as_f64().filter(|&number| holds(number));
        number.ok_or_else(|| self.invalid(key, &format!("must be {rule}, not {value}")))
    }

    pub fn whole_number(&self, key: &str, least: u64, most: u64) -> Result<u64> {
        let rule = format!("a whole number from {} to {}", grouped(least), grouped(most));
        let holds =
            |number: f64| number.fract() == 0.0 && (least as f64..=most as f64).contains(&number);
        Ok(self.number(key, &rule, holds)? as u64)
    }

    pub fn invalid(&self, key: &str, problem: &str) -> Error {
        Error::input(format!("`{}{key}` {problem}", self.path))
    }
}
