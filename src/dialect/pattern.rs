//! The decoder's fast path. Most events differ from the one before only in their text, and so need
//! no JSON parsing.

use super::reply::{OutputKind, Reply, TextAddition};
use crate::base::sse::SseEvent;

/// The bytes around the text of the last parsed event, if its only output was one JSON string.
///
/// Whatever else that event did, such as giving a usage, stays done. So an event with the same
/// bytes around its text has only that text to add.
#[derive(Default)]
pub struct EventPattern {
    name: Vec<u8>,
    before_text: Vec<u8>,
    after_text: Vec<u8>,
    /// Where a matching event's text goes. Without a destination, no event matches.
    destination: Option<TextDestination>,
}

#[derive(Clone, Copy)]
struct TextDestination {
    choice: u32,
    kind: OutputKind,
}

impl EventPattern {
    /// Replaces the pattern. It must be called after each event that the wire format has parsed.
    pub fn learn(&mut self, event: SseEvent, sole_addition: Option<TextAddition>) {
        self.destination = None;
        let Some(addition) = sole_addition else { return };
        let Some((before, after)) = split_around(event.data, addition) else { return };
        event.name.clone_into(&mut self.name);
        before.clone_into(&mut self.before_text);
        after.clone_into(&mut self.after_text);
        self.destination = Some(TextDestination { choice: addition.choice, kind: addition.kind });
    }

    /// Adds the event's text to the reply if the event matches. Returns whether it did.
    pub fn try_add(&self, event: SseEvent, reply: &mut Reply) -> bool {
        let Some(destination) = self.destination else { return false };
        let Some(text) = self.matching_text(event) else { return false };
        reply.add_text(destination.choice, destination.kind, text);
        true
    }

    fn matching_text<'a>(&self, event: SseEvent<'a>) -> Option<&'a [u8]> {
        let rest = event.data.strip_prefix(self.before_text.as_slice())?;
        let text = rest.strip_suffix(self.after_text.as_slice())?;
        // A quote could end the string, and a backslash starts an escape. Both need the parser.
        let is_plain = !text.is_empty() && !text.iter().any(|byte| matches!(byte, b'"' | b'\\'));
        if is_plain && event.name.iter().eq(&self.name) { Some(text) } else { None }
    }
}

/// The bytes of an event's data before and after the added text.
///
/// A string with no escapes is borrowed from the event, so its address tells where it is. A string
/// that was copied lies outside the data, and gives `None`.
fn split_around(data: &[u8], addition: TextAddition) -> Option<(&[u8], &[u8])> {
    let start = addition.address.checked_sub(data.as_ptr().addr())?;
    let before = data.get(..start)?;
    let after = data.get(start + addition.len..)?;
    Some((before, after))
}
