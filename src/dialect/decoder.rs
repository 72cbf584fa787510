//! The body of an HTTP 200 response, streamed or whole, decoded as it arrives.

use super::json::stream_error;
use super::pattern::Pattern;
use super::sse::{Event, Parser};
use super::{Dialect, Reply};
use crate::base::clock::Time;
use crate::base::failure::{Failure, Outcome};

/// A million tokens at one to an event still fit, and an endless stream stops here.
pub const MOST_RESPONSE_BYTES: usize = 256 << 20;
/// The text is what stays in memory. A million tokens are about 4 MiB.
pub const MOST_TEXT_BYTES: usize = 32 << 20;
/// A whole reply is held until its end, so its limit is lower.
pub const MOST_WHOLE_BYTES: usize = 64 << 20;

pub struct Decoder<'a> {
    dialect: &'a dyn Dialect,
    framing: Framing,
    pattern: Pattern,
    choices_asked: u64,
    received: usize,
    pub reply: Reply,
}

/// Told from the first byte that is not blank, because gateways mislabel their content type.
enum Framing {
    Unknown,
    Events(Parser),
    Whole(Vec<u8>),
}

impl<'a> Decoder<'a> {
    pub(super) fn new(dialect: &'a dyn Dialect, choices_asked: u64) -> Self {
        Self {
            dialect,
            framing: Framing::Unknown,
            pattern: Pattern::default(),
            choices_asked,
            received: 0,
            reply: Reply::default(),
        }
    }

    pub fn feed(&mut self, mut bytes: &[u8], arrived: Time) -> Result<(), Failure> {
        self.received += bytes.len();
        if let Framing::Unknown = self.framing {
            let is_padding =
                |byte: &u8| byte.is_ascii_whitespace() || "\u{feff}".as_bytes().contains(byte);
            bytes = &bytes[bytes.iter().take_while(|byte| is_padding(byte)).count()..];
            match bytes.first() {
                Some(b'{' | b'[') => self.framing = Framing::Whole(Vec::new()),
                Some(_) => self.framing = Framing::Events(Parser::default()),
                None => {}
            }
        }
        let limit = match &mut self.framing {
            Framing::Unknown => MOST_WHOLE_BYTES,
            Framing::Events(parser) => {
                let fed = parser.feed(bytes, |event| {
                    on_event(self.dialect, &mut self.pattern, &mut self.reply, event, arrived)
                });
                // Whatever follows the end marker is no part of the reply.
                fed.or_else(|failure| if self.reply.done { Ok(()) } else { Err(failure) })?;
                MOST_RESPONSE_BYTES
            }
            Framing::Whole(json) => {
                json.extend_from_slice(bytes);
                MOST_WHOLE_BYTES
            }
        };
        let sizes = [
            ("response", self.received, limit),
            ("answer", self.reply.text_len(), MOST_TEXT_BYTES),
        ];
        match sizes.into_iter().find(|(_, size, limit)| size > limit) {
            Some((what, _, limit)) => Err(Outcome::BadResponse
                .because(format!("the {what} is over the limit of {} MiB", limit >> 20))),
            None => Ok(()),
        }
    }

    /// Judges the reply once no more bytes will come. `cut` is why the body stopped short, if it did.
    pub fn finish(&mut self, arrived: Time, cut: Option<String>) -> Result<(), Failure> {
        let reply = &mut self.reply;
        let truncated = |what: &str| {
            let cause = cut.as_ref().map_or(String::new(), |cause| format!(" ({cause})"));
            Outcome::Truncated.because(format!("{what}{cause}"))
        };
        match &mut self.framing {
            Framing::Unknown => return Err(truncated("the response is empty")),
            Framing::Whole(json) => {
                let syntax = serde_json::from_slice::<serde::de::IgnoredAny>(json);
                if syntax.is_err_and(|error| error.is_eof()) {
                    return Err(truncated("the reply stops in the middle of its JSON"));
                }
                self.dialect.decode_whole(json, reply)?;
                reply.end_event(arrived);
                (reply.whole, reply.done) = (true, true);
                if !reply.has_choice() {
                    let json = String::from_utf8_lossy(json);
                    return Err(
                        Outcome::BadResponse.because(format!("the reply holds no answer: {json}"))
                    );
                }
            }
            Framing::Events(parser) => {
                // An unreadable last event is one that was cut, which is judged below.
                match parser.finish(|event| {
                    on_event(self.dialect, &mut self.pattern, reply, event, arrived)
                }) {
                    Err(failure) if failure.outcome == Outcome::StreamError => return Err(failure),
                    _ => {}
                }
                if !reply.has_choice() && cut.is_none() && !parser.stray.is_empty() {
                    let stray = String::from_utf8_lossy(&parser.stray);
                    return Err(
                        Outcome::BadResponse.because(format!("neither events nor JSON: {stray}"))
                    );
                }
            }
        }
        let lost_a_choice =
            cut.is_some() && !reply.done && reply.num_choices() < self.choices_asked;
        match (reply.is_complete() && !lost_a_choice, reply.has_choice()) {
            (true, true) => Ok(()),
            (true, false) => {
                Err(Outcome::BadResponse.because("the stream ended without any answer"))
            }
            (false, _) => {
                Err(truncated("the stream closed with neither a finish reason nor an end marker"))
            }
        }
    }
}

fn on_event(
    dialect: &dyn Dialect,
    pattern: &mut Pattern,
    reply: &mut Reply,
    event: Event,
    arrived: Time,
) -> Result<(), Failure> {
    match (event.name, event.data) {
        _ if reply.done => {}
        (b"error", data) => return Err(stream_error(data)),
        (b"ping" | b"keep-alive" | b"keepalive" | b"heartbeat", _) => {}
        (_, b"[DONE]") => reply.done = true,
        _ if pattern.add(event, reply) => reply.end_event(arrived),
        _ => {
            dialect.decode_event(event, reply)?;
            pattern.learn(event, reply.sole_addition());
            reply.end_event(arrived);
        }
    }
    Ok(())
}
