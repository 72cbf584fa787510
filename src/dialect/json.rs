//! Reading servers' JSON without being strict about what does not matter.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::Value;

use crate::base::failure::{Failure, Outcome};

/// A JSON string left as bytes, since a piece of an answer may hold half a character.
#[derive(Debug, Default)]
pub struct Text<'a>(Cow<'a, [u8]>);

impl Text<'_> {
    pub fn bytes(text: &Option<Self>) -> &[u8] {
        text.as_ref().map_or(&[], |text| &text.0)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(TextVisitor)
    }
}

struct TextVisitor;

impl<'de> Visitor<'de> for TextVisitor {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(Text(bytes.into()))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(Text(bytes.to_vec().into()))
    }

    /// Some gateways send content as a list of parts.
    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let mut text = Vec::new();
        while let Some(part) = parts.next_element::<Value>()? {
            text.extend(part["text"].as_str().unwrap_or("").bytes());
        }
        Ok(Text(text.into()))
    }
}

/// Joined pieces as a string. Halves of an emoji that came as two `\u` escapes become one again.
pub fn into_string(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|error| {
        let half = |second: u8, third: u8| u32::from(second & 0x0F) << 6 | u32::from(third & 0x3F);
        let mut joined = Vec::new();
        let mut rest = error.as_bytes();
        while let [byte, after @ ..] = rest {
            if let [0xED, a @ 0xA0..=0xAF, b, 0xED, c @ 0xB0..=0xBF, d, after @ ..] = rest {
                let code = 0x10000 + (half(*a, *b) << 10 | half(*c, *d));
                joined.extend(char::from_u32(code).unwrap_or('\u{FFFD}').to_string().bytes());
                rest = after;
            } else {
                joined.push(*byte);
                rest = after;
            }
        }
        String::from_utf8_lossy(&joined).into_owned()
    })
}

/// Parses an event or a reply. What is not the expected shape may still be a server's error.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(|error| {
        Outcome::BadResponse
            .because(format!("unreadable JSON ({error}): {}", String::from_utf8_lossy(json)))
    })
}

pub fn stream_error(json: &[u8]) -> Failure {
    Outcome::StreamError.because(error_message(json))
}

/// Whether an `error` field says anything: gateways also send it empty or false.
pub fn is_error(field: &Option<Value>) -> bool {
    match field {
        None | Some(Value::Null | Value::Bool(false)) => false,
        Some(Value::String(text)) => !text.is_empty(),
        Some(Value::Object(fields)) => !fields.is_empty(),
        Some(_) => true,
    }
}

/// The message of an error body in any vendor's layout, or else the body itself.
pub fn error_message(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    // DashScope frames even the body of an HTTP error as an event.
    let json = text.lines().find_map(|line| line.strip_prefix("data:")).unwrap_or(&text);
    let value: Value = serde_json::from_str(json).unwrap_or_default();
    let places = ["/error/message", "/error", "/message", "/detail"];
    match places.into_iter().find_map(|place| value.pointer(place)?.as_str()) {
        Some(message) if !message.trim().is_empty() => message.to_owned(),
        _ if text.trim().is_empty() => "the server gave no reason".to_owned(),
        _ => text.trim().to_owned(),
    }
}
