//! Two texts that should have been one, cut down to where they part.

use serde::Serialize;

/// This many characters are shown before the first difference, and this many from it on.
const CHARS_BEFORE: usize = 40;
const CHARS_AFTER: usize = 48;

#[derive(Clone, Debug, Serialize)]
pub struct Example {
    pub earlier: String,
    pub later: String,
    /// These are of the request that has the later text.
    pub conversation_id: String,
    pub turn: usize,
}

/// A request, by its stream's id and its index among that stream's.
#[derive(Clone, Copy)]
pub struct RequestId<'a> {
    pub stream: &'a str,
    pub index: usize,
}

impl Example {
    pub fn new(earlier: &str, later: &str, request: RequestId) -> Self {
        let shared = common_start(earlier, later);
        let before = earlier[..shared].char_indices().rev().take(CHARS_BEFORE);
        let start = before.last().map_or(shared, |(offset, _)| offset);
        let window = |text: &str| {
            let after = text[shared..].char_indices().nth(CHARS_AFTER);
            let end = after.map_or(text.len(), |(offset, _)| shared + offset);
            let opening = if start > 0 { "…" } else { "" };
            let closing = if end < text.len() { "…" } else { "" };
            format!("{opening}{}{closing}", &text[start..end])
        };
        Self {
            earlier: window(earlier),
            later: window(later),
            conversation_id: request.stream.to_owned(),
            turn: request.index + 1,
        }
    }
}

/// The number of bytes that the texts start with in common.
pub fn common_start(one: &str, other: &str) -> usize {
    let bytes = one.bytes().zip(other.bytes()).take_while(|(one, other)| one == other).count();
    one.floor_char_boundary(bytes)
}
