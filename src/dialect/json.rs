//! Reads servers' JSON without being strict about what does not matter.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::Value;

use crate::base::failure::{Failure, Outcome};

/// JSON pointers to where vendors put an error's message, in the order that they are tried.
const ERROR_MESSAGE_POINTERS: [&str; 4] = ["/error/message", "/error", "/message", "/detail"];

/// A JSON string that is left as bytes, since a piece of an answer may hold half a character.
#[derive(Debug, Default)]
pub struct RawText<'a>(Cow<'a, [u8]>);

impl RawText<'_> {
    /// The bytes of an optional field. An absent field has none.
    pub fn bytes(field: &Option<Self>) -> &[u8] {
        match field {
            Some(text) => &text.0,
            None => &[],
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for RawText<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(RawTextVisitor)
    }
}

struct RawTextVisitor;

impl<'de> Visitor<'de> for RawTextVisitor {
    type Value = RawText<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(RawText(Cow::Borrowed(bytes)))
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(RawText(Cow::Owned(bytes.to_vec())))
    }

    /// Some gateways send content as a list of parts.
    fn visit_seq<A: SeqAccess<'de>>(self, mut parts: A) -> Result<Self::Value, A::Error> {
        let mut text = Vec::new();
        while let Some(part) = parts.next_element::<Value>()? {
            if let Some(part_text) = part["text"].as_str() {
                text.extend_from_slice(part_text.as_bytes());
            }
        }
        Ok(RawText(Cow::Owned(text)))
    }
}

/// Turns the joined pieces of an answer into a string. The halves of an emoji that came as two `\u`
/// escapes in separate events become one character again.
pub fn into_string(bytes: Vec<u8>) -> String {
    match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(error) => String::from_utf8_lossy(&join_surrogate_pairs(error.as_bytes())).into_owned(),
    }
}

/// serde_json reads a lone UTF-16 surrogate as three bytes, in the encoding known as WTF-8. This
/// replaces each high surrogate and the low one after it with the UTF-8 of their character.
fn join_surrogate_pairs(mut bytes: &[u8]) -> Vec<u8> {
    let mut joined = Vec::new();
    while !bytes.is_empty() {
        if let [0xED, 0xA0..=0xAF, _, 0xED, 0xB0..=0xBF, _, ..] = bytes {
            let high = surrogate_bits(&bytes[..3]);
            let low = surrogate_bits(&bytes[3..6]);
            let code_point = 0x10000 + (high << 10 | low);
            let character = char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER);
            joined.extend_from_slice(character.to_string().as_bytes());
            bytes = &bytes[6..];
        } else {
            joined.push(bytes[0]);
            bytes = &bytes[1..];
        }
    }
    joined
}

/// The ten bits of a code point that a surrogate's three bytes carry.
fn surrogate_bits(surrogate: &[u8]) -> u32 {
    u32::from(surrogate[1] & 0x0F) << 6 | u32::from(surrogate[2] & 0x3F)
}

/// Parses an event or a reply. A failure quotes the JSON, because what is not of the expected shape
/// may still be a server's error.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json).map_err(|error| {
        let json = String::from_utf8_lossy(json);
        Outcome::BadResponse.because(format!("unreadable JSON ({error}): {json}"))
    })
}

/// The failure for an error that the server sent inside an HTTP 200 response.
pub fn stream_error(json: &[u8]) -> Failure {
    Outcome::StreamError.because(error_message(json))
}

/// Whether an `error` field reports an error. Gateways also send the field empty or false.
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
    let message =
        ERROR_MESSAGE_POINTERS.iter().find_map(|pointer| value.pointer(pointer)?.as_str());
    if let Some(message) = message
        && !message.trim().is_empty()
    {
        return message.to_owned();
    }
    if text.trim().is_empty() {
        return "the server gave no reason".to_owned();
    }
    text.trim().to_owned()
}
