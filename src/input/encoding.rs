//! A file's bytes as text, however an editor saved them.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::base::error::{Error, Result};

pub fn decode(mut bytes: Vec<u8>) -> Result<String> {
    let (encoding, mark_len) = Encoding::for_bom(&bytes).unwrap_or(match bytes[..] {
        [1..=127, 0, ..] => (UTF_16LE, 0),
        [0, 1..=127, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    bytes.drain(..mark_len);
    if encoding != UTF_8 {
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        return text.map(Into::into).ok_or_else(|| not_text("it is not valid UTF-16".into()));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = memchr::memchr_iter(b'\n', valid).count() + 1;
        not_text(format!("line {line} is not UTF-8 text"))
    })
}

fn not_text(message: String) -> Error {
    Error::input(message).hint("save the file as UTF-8")
}
