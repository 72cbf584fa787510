//! An API that a program brings with it.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

use super::reply::Output;
use super::{Event, Reply};
use crate::base::failure::{Failure, Outcome};

/// How to talk to a server that takes JSON, and answers with server-sent events or one JSON document.
///
/// Its methods run on the threads that time requests, so they should be quick.
pub trait Dialect: Send + Sync + 'static {
    /// The endpoint's path under the server's URL, such as `/generate`.
    fn path(&self) -> &'static str;

    /// Turns the body that OpenAI's chat API would get into this server's.
    fn request(&self, chat_request: Value) -> Value;

    /// Reads one event's data, or a whole reply. An error fails the request with that message.
    fn read(&self, data: &str) -> Result<Delta, String>;
}

/// What one event adds to a reply. Start from [`Delta::default`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Delta {
    pub text: String,
    pub reasoning: String,
    /// Such as `stop` or `length`. A stream that ends with neither this nor `[DONE]` has failed.
    pub finish_reason: Option<String>,
    /// The totals so far, where the server gives them.
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
}

#[derive(Clone)]
pub struct OwnDialect(pub Arc<dyn Dialect>);

impl fmt::Debug for OwnDialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.path())
    }
}

impl super::Dialect for OwnDialect {
    fn path(&self) -> &'static str {
        self.0.path()
    }

    fn finish_body(&self, body: super::Body) -> Result<super::Body, String> {
        let chat_request =
            serde_json::from_str(&body.to_text()).map_err(|error| error.to_string())?;
        Ok([self.0.request(chat_request).to_string().into()].into_iter().collect())
    }

    fn decode_event(&self, event: Event, reply: &mut Reply) -> Result<(), Failure> {
        self.decode_whole(event.data, reply)
    }

    fn decode_whole(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        let delta = self
            .0
            .read(&String::from_utf8_lossy(json))
            .map_err(|why| Outcome::StreamError.because(why))?;
        reply.add(0, Output::Reasoning, delta.reasoning.as_bytes());
        reply.add(0, Output::Content, delta.text.as_bytes());
        reply.choice(0, delta.finish_reason.unwrap_or_default().as_bytes());
        let usage = &mut reply.usage;
        usage.input = delta.input_tokens.or(usage.input);
        usage.output = delta.output_tokens.or(usage.output);
        usage.cached = delta.cached_tokens.or(usage.cached);
        Ok(())
    }
}
