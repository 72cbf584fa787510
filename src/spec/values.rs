//! Kinds of value that several settings have.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde_json::{Map, Value};

use crate::base::error::{Error, Result};
use crate::input::read_text;

/// A text, or the file that holds it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum TextSource {
    /// The text itself.
    Text(String),
    /// The file's text, without its last line ending.
    File(PathBuf),
}

impl TextSource {
    pub(crate) fn read(&self) -> Result<String> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::File(path) => {
                Ok(read_text(path)?.replace("\r\n", "\n").trim_end_matches('\n').to_owned())
            }
        }
    }
}

impl From<&str> for TextSource {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for TextSource {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

/// A file is shown as `@FILE`, as a flag names it.
impl fmt::Display for TextSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::File(path) => write!(f, "@{}", path.display()),
        }
    }
}

/// Fields for a request's body, as a JSON object.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum JsonSource {
    /// The object itself.
    Value(Value),
    /// The object as text, or in a file.
    Text(TextSource),
}

impl JsonSource {
    /// Errors never quote the text, which may hold a key.
    pub(crate) fn read(&self) -> Result<Map<String, Value>> {
        let parsed = match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Text(source) => serde_json::from_str(&source.read()?),
        };
        let problem = match parsed {
            Ok(Value::Object(fields)) => return Ok(fields),
            Ok(_) => "not a JSON object".to_owned(),
            Err(error) => format!("not valid JSON: {error}"),
        };
        Err(Error::usage(problem)
            .hint("write it like '{\"key\": \"value\"}', or name a file as @FILE"))
    }
}

impl From<Value> for JsonSource {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl fmt::Display for JsonSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => value.fmt(f),
            Self::Text(source) => source.fmt(f),
        }
    }
}

/// A value with the text that it was read from, which is how reports show it.
///
/// Make one with `"text".parse()`, or from the value with `into()`.
#[derive(Clone, Debug)]
pub struct Spelled<T> {
    pub(crate) value: T,
    pub(crate) text: String,
}

impl<T: fmt::Display> From<T> for Spelled<T> {
    fn from(value: T) -> Self {
        Self { text: value.to_string(), value }
    }
}

impl<T: FromStr<Err: fmt::Display>> FromStr for Spelled<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let value = text.parse().map_err(|why: T::Err| Error::usage(why.to_string()))?;
        Ok(Self { value, text: text.to_owned() })
    }
}
