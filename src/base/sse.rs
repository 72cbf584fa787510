//! Parses server-sent events, as the HTML standard defines them, from bytes cut at any point.

use crate::base::failure::{Failure, Outcome};

/// The limit on one event. A real event holds a few tokens, or at most one whole answer.
pub const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_STRAY_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SseEvent<'a> {
    /// The event's name, which is empty unless the server names its events.
    pub name: &'a [u8],
    pub data: &'a [u8],
}

#[derive(Default)]
pub struct SseParser {
    /// The start of a line whose end has not arrived yet.
    partial_line: Vec<u8>,
    /// Whether the last line ended in CR, so that an LF that follows belongs to it.
    after_cr: bool,
    /// The current event's name.
    name: Vec<u8>,
    /// The current event's data lines, each followed by LF.
    data: Vec<u8>,
    /// The first lines that were no field of the standard. They are shown if no event ever comes.
    pub stray_lines: Vec<u8>,
}

impl SseParser {
    /// Calls `on_event` for each event that these bytes complete.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        mut on_event: impl FnMut(SseEvent) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while !bytes.is_empty() {
            let completes_crlf = self.after_cr && bytes[0] == b'\n';
            self.after_cr = false;
            if completes_crlf {
                bytes = &bytes[1..];
                continue;
            }
            let line_end = memchr::memchr2(b'\n', b'\r', bytes);
            self.check_room_for(line_end.unwrap_or(bytes.len()))?;
            let Some(line_end) = line_end else {
                self.partial_line.extend_from_slice(bytes);
                break;
            };
            self.after_cr = bytes[line_end] == b'\r';
            if self.partial_line.is_empty() {
                self.read_line(&bytes[..line_end], &mut on_event)?;
            } else {
                let mut line = std::mem::take(&mut self.partial_line);
                line.extend_from_slice(&bytes[..line_end]);
                self.read_line(&line, &mut on_event)?;
            }
            bytes = &bytes[line_end + 1..];
        }
        Ok(())
    }

    /// Delivers a last event that lacks its blank line. The standard drops such an event, but
    /// servers send them.
    pub fn finish(
        &mut self,
        on_event: impl FnMut(SseEvent) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.after_cr = false;
        self.feed(b"\n\n", on_event)
    }

    fn check_room_for(&self, more_bytes: usize) -> Result<(), Failure> {
        if self.partial_line.len() + self.data.len() + more_bytes > MAX_EVENT_BYTES {
            let why = format!("an event is over the limit of {} MiB", MAX_EVENT_BYTES >> 20);
            return Err(Outcome::BadResponse.because(why));
        }
        Ok(())
    }

    fn read_line(
        &mut self,
        line: &[u8],
        on_event: impl FnOnce(SseEvent) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        if line.is_empty() {
            return self.dispatch(on_event);
        }
        let colon = memchr::memchr(b':', line).unwrap_or(line.len());
        let field = &line[..colon];
        let value = line.get(colon + 1..).unwrap_or_default();
        match field {
            b"data" => self.add_data(value),
            b"event" => self.name = value.trim_ascii().into(),
            // Older builds of llama.cpp report errors in a field of their own.
            b"error" => {
                self.name = field.into();
                self.add_data(value);
            }
            // A line with no field name is a comment.
            b"" | b"id" | b"retry" => {}
            _ => {
                let room = MAX_STRAY_BYTES.saturating_sub(self.stray_lines.len());
                self.stray_lines.extend(line.iter().chain(b"\n").take(room));
            }
        }
        Ok(())
    }

    fn add_data(&mut self, value: &[u8]) {
        self.data.extend_from_slice(value.strip_prefix(b" ").unwrap_or(value));
        self.data.push(b'\n');
    }

    /// Ends the current event. An event with no data is dropped, unless it is an error.
    fn dispatch(
        &mut self,
        on_event: impl FnOnce(SseEvent) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let event = SseEvent { name: &self.name, data: self.data.trim_ascii() };
        let is_dropped = event.data.is_empty() && event.name != b"error";
        let result = if is_dropped { Ok(()) } else { on_event(event) };
        self.name.clear();
        self.data.clear();
        result
    }
}
