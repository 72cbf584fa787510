//! Server-sent events, as the HTML standard defines them, from bytes cut at any point.

use crate::base::failure::{Failure, Outcome};

/// Far above a real event, which holds a few tokens or at most one whole answer.
pub const MOST_EVENT_BYTES: usize = 16 << 20;
const STRAY_BYTES_KEPT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event<'a> {
    /// Empty unless the server names its events.
    pub name: &'a [u8],
    pub data: &'a [u8],
}

#[derive(Default)]
pub struct Parser {
    partial_line: Vec<u8>,
    /// The last line ended in CR, so an LF that follows belongs to it.
    after_cr: bool,
    name: Vec<u8>,
    /// Each data line so far, followed by LF.
    data: Vec<u8>,
    /// The first lines that were no field of the standard, to show if no event ever comes.
    pub stray: Vec<u8>,
}

impl Parser {
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        mut on_event: impl FnMut(Event) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while !bytes.is_empty() {
            if std::mem::take(&mut self.after_cr) && bytes[0] == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', bytes);
            if self.partial_line.len() + self.data.len() + end.unwrap_or(bytes.len())
                > MOST_EVENT_BYTES
            {
                let limit = MOST_EVENT_BYTES >> 20;
                return Err(Outcome::BadResponse
                    .because(format!("an event is over the limit of {limit} MiB")));
            }
            let Some(end) = end else {
                self.partial_line.extend_from_slice(bytes);
                break;
            };
            self.after_cr = bytes[end] == b'\r';
            if self.partial_line.is_empty() {
                self.line(&bytes[..end], &mut on_event)?;
            } else {
                let mut line = std::mem::take(&mut self.partial_line);
                line.extend_from_slice(&bytes[..end]);
                self.line(&line, &mut on_event)?;
            }
            bytes = &bytes[end + 1..];
        }
        Ok(())
    }

    /// Delivers a last event that lacks its blank line. The standard drops it; servers send it.
    pub fn finish(
        &mut self,
        on_event: impl FnMut(Event) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.after_cr = false;
        self.feed(b"\n\n", on_event)
    }

    fn line(
        &mut self,
        line: &[u8],
        on_event: impl FnOnce(Event) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if line.is_empty() {
            let event = Event { name: &self.name, data: self.data.trim_ascii() };
            let handled = if event.data.is_empty() && event.name != b"error" {
                Ok(())
            } else {
                on_event(event)
            };
            self.name.clear();
            self.data.clear();
            return handled;
        }
        let colon = memchr::memchr(b':', line).unwrap_or(line.len());
        let (field, value) = (&line[..colon], line.get(colon + 1..).unwrap_or_default());
        match field {
            b"data" => self.add_data(value),
            b"event" => self.name = value.trim_ascii().into(),
            // Older builds of llama.cpp report errors in a field of their own.
            b"error" => {
                self.name = field.into();
                self.add_data(value);
            }
            b"" | b"id" | b"retry" => {}
            _ => {
                let room = STRAY_BYTES_KEPT.saturating_sub(self.stray.len());
                self.stray.extend(line.iter().chain(b"\n").take(room));
            }
        }
        Ok(())
    }

    fn add_data(&mut self, value: &[u8]) {
        self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
        self.data.push(b'\n');
    }
}
