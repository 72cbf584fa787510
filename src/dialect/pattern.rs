//! Most events differ from the one before only in their text, and need no parsing.

use super::reply::{Addition, Output};
use super::{Event, Reply};

/// An event whose only output was one JSON string, and where that string is in it. All else that it
/// did, such as giving a usage, stays done, so another like it has only its text to add.
#[derive(Default)]
pub struct Pattern {
    name: Vec<u8>,
    before: Vec<u8>,
    after: Vec<u8>,
    target: Option<(u32, Output)>,
}

impl Pattern {
    /// Call after each event that the dialect has decoded.
    pub fn learn(&mut self, event: Event, sole: Option<Addition>) {
        // A string with no escapes is borrowed from the event, and so its address is its place.
        let place = |sole: Addition| {
            let start = sole.address.checked_sub(event.data.as_ptr().addr())?;
            Some((event.data.get(..start)?, event.data.get(start + sole.len..)?))
        };
        self.target = sole.and_then(|sole| {
            let (before, after) = place(sole)?;
            event.name.clone_into(&mut self.name);
            before.clone_into(&mut self.before);
            after.clone_into(&mut self.after);
            Some((sole.choice, sole.kind))
        });
    }

    /// Returns whether the event fitted, and has been added.
    pub fn add(&self, event: Event, reply: &mut Reply) -> bool {
        let text =
            event.data.strip_prefix(&*self.before).and_then(|rest| rest.strip_suffix(&*self.after));
        let is_plain = |text: &&[u8]| {
            !text.is_empty() && !text.iter().any(|byte| matches!(byte, b'"' | b'\\'))
        };
        let found =
            self.target.zip(text.filter(is_plain)).filter(|_| event.name.iter().eq(&self.name));
        found.map(|((choice, kind), text)| reply.add(choice, kind, text)).is_some()
    }
}
