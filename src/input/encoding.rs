//! A file's bytes as text, however an editor saved them.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::base::error::{Error, Result};

/// Decodes UTF-8 or UTF-16, with or without a byte order mark.
pub fn decode(mut bytes: Vec<u8>) -> Result<String> {
    let encoding = match Encoding::for_bom(&bytes) {
        Some((encoding, bom_len)) => {
            bytes.drain(..bom_len);
            encoding
        }
        None => guess_encoding(&bytes),
    };
    if encoding == UTF_8 {
        return decode_utf8(bytes, 0);
    }
    match encoding.decode_without_bom_handling_and_without_replacement(&bytes) {
        Some(text) => Ok(text.into_owned()),
        None => Err(not_text("it is not valid UTF-16".into())),
    }
}

/// UTF-16 without a byte order mark is known by the zero byte of an ASCII first character.
fn guess_encoding(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        [1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, ..] => UTF_16BE,
        _ => UTF_8,
    }
}

/// Decodes some whole lines of a file of UTF-8.
pub fn decode_part(bytes: Vec<u8>, lines_before: usize) -> Result<String> {
    if lines_before == 0 { decode(bytes) } else { decode_utf8(bytes, lines_before) }
}

fn decode_utf8(bytes: Vec<u8>, lines_before: usize) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = lines_before + memchr::memchr_iter(b'\n', valid).count() + 1;
        not_text(format!("line {line} is not UTF-8 text"))
    })
}

fn not_text(message: String) -> Error {
    Error::input(message).hint("save the file as UTF-8")
}
