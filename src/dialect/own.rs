//! An API that a program defines for itself through the library.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

use super::body::Body;
use super::reply::{OutputKind, Reply};
use super::usage::latest_count;
use super::wire_format::WireFormat;
use crate::base::failure::{Failure, Outcome};

/// How to talk to a server that takes JSON, and answers with server-sent events or one JSON
/// document.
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
    /// The next piece of the answer.
    pub text: String,
    /// The next piece of the model's reasoning.
    pub reasoning: String,
    /// Why the answer ended, such as `stop` or `length`. A stream that ends with neither a finish
    /// reason nor `[DONE]` has failed.
    pub finish_reason: Option<String>,
    /// The number of tokens in the prompt, if the server gives it.
    pub input_tokens: Option<u32>,
    /// The total number of tokens generated so far, if the server gives it.
    pub output_tokens: Option<u32>,
    /// The number of the prompt's tokens that came from the cache, if the server gives it.
    pub cached_tokens: Option<u32>,
}

/// Makes a wire format of a program's `Dialect`.
#[derive(Clone)]
pub struct OwnDialect(pub Arc<dyn Dialect>);

impl fmt::Debug for OwnDialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.path())
    }
}

impl WireFormat for OwnDialect {
    fn path(&self) -> &'static str {
        self.0.path()
    }

    fn finish_body(&self, body: Body) -> Result<Body, String> {
        let chat_request =
            serde_json::from_str(&body.to_text()).map_err(|error| error.to_string())?;
        let json = Bytes::from(self.0.request(chat_request).to_string());
        Ok([json].into_iter().collect())
    }

    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        let data = String::from_utf8_lossy(json);
        let delta = self.0.read(&data).map_err(|why| Outcome::StreamError.because(why))?;
        reply.add_text(0, OutputKind::Reasoning, delta.reasoning.as_bytes());
        reply.add_text(0, OutputKind::Content, delta.text.as_bytes());
        reply.update_choice(0, delta.finish_reason.unwrap_or_default().as_bytes());
        let usage = &mut reply.usage;
        usage.input = latest_count(usage.input, delta.input_tokens);
        usage.output = latest_count(usage.output, delta.output_tokens);
        usage.cached = latest_count(usage.cached, delta.cached_tokens);
        Ok(())
    }
}
