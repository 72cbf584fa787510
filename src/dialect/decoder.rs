//! Decodes the body of an HTTP 200 response as it arrives, whether it is streamed or whole.

use serde::de::IgnoredAny;

use super::json::stream_error;
use super::pattern::EventPattern;
use super::reply::Reply;
use super::wire_format::WireFormat;
use crate::base::clock::Time;
use crate::base::failure::{Failure, Outcome};
use crate::base::sse::{SseEvent, SseParser};

/// The limit on a stream, which stops an endless one. A million events of one token each still fit.
pub const MAX_STREAM_BYTES: usize = 256 << 20;
/// The limit on a reply's text, which is what stays in memory. A million tokens are about 4 MiB.
pub const MAX_TEXT_BYTES: usize = 32 << 20;
/// The limit on a whole reply. It is lower than a stream's, as a whole reply is held until its end.
pub const MAX_WHOLE_BYTES: usize = 64 << 20;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Decoder<'a> {
    format: &'a dyn WireFormat,
    framing: Framing,
    pattern: EventPattern,
    choices_requested: u64,
    bytes_received: usize,
    pub reply: Reply,
}

/// Whether the body is a stream of events or one JSON document.
enum Framing {
    /// Nothing but padding has arrived so far.
    Unknown,
    Events(SseParser),
    Whole(Vec<u8>),
}

impl Framing {
    /// Goes by the first byte after any padding, because gateways mislabel their content type.
    fn detect(first_byte: Option<&u8>) -> Self {
        match first_byte {
            None => Framing::Unknown,
            Some(b'{' | b'[') => Framing::Whole(Vec::new()),
            Some(_) => Framing::Events(SseParser::default()),
        }
    }

    fn max_bytes(&self) -> usize {
        match self {
            Framing::Events(_) => MAX_STREAM_BYTES,
            Framing::Unknown | Framing::Whole(_) => MAX_WHOLE_BYTES,
        }
    }
}

impl<'a> Decoder<'a> {
    pub(super) fn new(format: &'a dyn WireFormat, choices_requested: u64) -> Self {
        Self {
            format,
            framing: Framing::Unknown,
            pattern: EventPattern::default(),
            choices_requested,
            bytes_received: 0,
            reply: Reply::default(),
        }
    }

    /// Decodes the next bytes of the body, which may be cut at any point.
    pub fn feed(&mut self, mut bytes: &[u8], arrived: Time) -> Result<(), Failure> {
        self.bytes_received += bytes.len();
        if let Framing::Unknown = self.framing {
            bytes = skip_padding(bytes);
            self.framing = Framing::detect(bytes.first());
        }
        match &mut self.framing {
            Framing::Unknown => {}
            Framing::Events(parser) => {
                let result = parser.feed(bytes, |event| {
                    decode_event(self.format, &mut self.pattern, &mut self.reply, event, arrived)
                });
                // Whatever follows the end marker is no part of the reply.
                if !self.reply.done {
                    result?;
                }
            }
            Framing::Whole(json) => json.extend_from_slice(bytes),
        }
        check_size("response", self.bytes_received, self.framing.max_bytes())?;
        check_size("answer", self.reply.text_len(), MAX_TEXT_BYTES)
    }

    /// Judges the reply once no more bytes will come. `cut` is why the body stopped short, if it
    /// did.
    pub fn finish(&mut self, arrived: Time, cut: Option<String>) -> Result<(), Failure> {
        let cut = cut.as_deref();
        match &mut self.framing {
            Framing::Unknown => return Err(truncated("the response is empty", cut)),
            Framing::Whole(json) => decode_whole(self.format, &mut self.reply, json, arrived, cut)?,
            Framing::Events(parser) => {
                let result = parser.finish(|event| {
                    decode_event(self.format, &mut self.pattern, &mut self.reply, event, arrived)
                });
                // An unreadable last event is one that was cut, which `check_complete` judges.
                if let Err(failure) = result
                    && failure.outcome == Outcome::StreamError
                {
                    return Err(failure);
                }
                if !self.reply.has_choice() && cut.is_none() && !parser.stray_lines.is_empty() {
                    let stray_lines = String::from_utf8_lossy(&parser.stray_lines);
                    let why = format!("neither events nor JSON: {stray_lines}");
                    return Err(Outcome::BadResponse.because(why));
                }
            }
        }
        self.check_complete(cut)
    }

    fn check_complete(&self, cut: Option<&str>) -> Result<(), Failure> {
        let reply = &self.reply;
        let lost_a_choice =
            cut.is_some() && !reply.done && reply.num_choices() < self.choices_requested;
        if !reply.is_complete() || lost_a_choice {
            let what = "the stream closed with neither a finish reason nor an end marker";
            return Err(truncated(what, cut));
        }
        // An empty answer is one only if the server says so, by a finish reason or by its usage.
        let is_answer =
            reply.chunks > 0 || reply.finish_reason.is_some() || reply.usage.output.is_some();
        if !reply.has_choice() || !is_answer {
            return Err(Outcome::BadResponse.because("the stream ended without any answer"));
        }
        Ok(())
    }
}

/// Skips whitespace and a byte order mark, whose bytes may come in separate reads.
fn skip_padding(bytes: &[u8]) -> &[u8] {
    let padding = bytes
        .iter()
        .take_while(|byte| byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte))
        .count();
    &bytes[padding..]
}

fn decode_event(
    format: &dyn WireFormat,
    pattern: &mut EventPattern,
    reply: &mut Reply,
    event: SseEvent,
    arrived: Time,
) -> Result<(), Failure> {
    if reply.done {
        return Ok(());
    }
    match event.name {
        b"error" => return Err(stream_error(event.data)),
        b"ping" | b"keep-alive" | b"keepalive" | b"heartbeat" => return Ok(()),
        _ => {}
    }
    if event.data == b"[DONE]" {
        reply.done = true;
        return Ok(());
    }
    if !pattern.try_add(event, reply) {
        format.decode(event.data, reply)?;
        pattern.learn(event, reply.sole_addition());
    }
    reply.end_event(arrived);
    Ok(())
}

fn decode_whole(
    format: &dyn WireFormat,
    reply: &mut Reply,
    json: &[u8],
    arrived: Time,
    cut: Option<&str>,
) -> Result<(), Failure> {
    if serde_json::from_slice::<IgnoredAny>(json).is_err_and(|error| error.is_eof()) {
        return Err(truncated("the reply stops in the middle of its JSON", cut));
    }
    format.decode(json, reply)?;
    reply.end_event(arrived);
    reply.whole = true;
    reply.done = true;
    if !reply.has_choice() {
        let json = String::from_utf8_lossy(json);
        return Err(Outcome::BadResponse.because(format!("the reply holds no answer: {json}")));
    }
    Ok(())
}

fn check_size(what: &str, size: usize, limit: usize) -> Result<(), Failure> {
    if size > limit {
        let why = format!("the {what} is over the limit of {} MiB", limit >> 20);
        return Err(Outcome::BadResponse.because(why));
    }
    Ok(())
}

fn truncated(what: &str, cut: Option<&str>) -> Failure {
    match cut {
        Some(cause) => Outcome::Truncated.because(format!("{what} ({cause})")),
        None => Outcome::Truncated.because(what),
    }
}
