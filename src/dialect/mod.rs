//! What goes on the wire: request bodies out, replies in. No I/O happens here.

mod anthropic;
mod body;
mod chat;
mod codec;
mod completions;
mod dashscope;
mod decoder;
mod envelope;
mod json;
mod options;
pub mod own;
mod pattern;
mod placeholders;
mod reply;
mod sse;
mod usage;

use bytes::Bytes;
use serde_json::{Map, Value};

pub use body::Body;
pub use codec::Codec;
pub use completions::bare_text;
pub use decoder::Decoder;
pub use json::error_message;
pub use options::{Adaptation, Api, Lengths, RequestOptions, TurnRequest};
pub use own::OwnDialect;
pub use reply::{Answer, Reply};
use sse::Event;
pub use usage::Usage;

use crate::base::conversation::Message;
use crate::base::failure::Failure;

/// A request's settings under their names in OpenAI's chat API.
type Fields = Map<String, Value>;

/// One API's way of asking and answering.
trait Dialect: Send + Sync {
    /// The endpoint's path on a server at its usual address.
    fn path(&self) -> &'static str;

    fn headers(&self, api_key: Option<&str>, _stream: bool) -> Vec<(&'static str, String)> {
        bearer(api_key).collect()
    }

    /// The keys that lead to the history in a body.
    fn history_place(&self) -> &'static [&'static str] {
        &["messages"]
    }

    /// Whether the API has anything like this one of the `Fields`.
    fn takes(&self, _field: &str) -> bool {
        true
    }

    /// A body without its history.
    fn arrange(&self, fields: Fields) -> Map<String, Value> {
        fields
    }

    /// Splits off the opening messages that this API wants as fields of the body.
    fn lift_out<'m>(&self, first_prompt: &'m [Message]) -> (Map<String, Value>, &'m [Message]) {
        (Map::new(), first_prompt)
    }

    /// Messages as items of a JSON list, each with a comma before it. Called once for each.
    fn encode(&self, messages: &[Message]) -> Bytes {
        body::list_items(messages)
    }

    /// The history's JSON, from what `encode` made.
    fn history(&self, ask: &TurnRequest) -> Result<Vec<Bytes>, String> {
        Ok(body::list(ask.history))
    }

    /// The last say on a body that has its history.
    fn finish_body(&self, body: Body) -> Result<Body, String> {
        Ok(body)
    }

    fn decode_event(&self, event: Event, reply: &mut Reply) -> Result<(), Failure>;

    fn decode_whole(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure>;
}

fn bearer(api_key: Option<&str>) -> impl Iterator<Item = (&'static str, String)> {
    api_key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter()
}

#[cfg(test)]
mod tests;
