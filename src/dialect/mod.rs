//! What goes on the wire: request bodies out, replies in. No I/O happens here.

mod body;
mod chat;
mod decoder;
mod json;
mod reply;
mod request;
mod sse;
mod usage;

use bytes::Bytes;
use serde_json::{Map, Value};

pub use body::Body;
pub use decoder::Decoder;
pub use json::error_message;
pub use reply::{Answer, Reply};
pub use request::{Ask, Lengths, RequestOptions, Speaker};
use sse::Event;

use crate::base::conversation::Message;
use crate::base::failure::Failure;

/// One API's way of asking and answering.
trait Dialect: Send + Sync {
    /// The endpoint's path on a server at its usual address.
    fn path(&self) -> &'static str;

    fn headers(&self, api_key: Option<&str>, _stream: bool) -> Vec<(&'static str, String)> {
        api_key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
    }

    /// Messages as items of a JSON list, each with a comma before it. Called once for each.
    fn encode(&self, messages: &[Message]) -> Bytes {
        body::list_items(messages)
    }

    /// The body, with `request::HISTORY` standing in for the history.
    fn envelope(&self, options: &RequestOptions, lengths: Lengths) -> Map<String, Value>;

    /// The JSON that takes the place of `request::HISTORY`, given what `encode` made.
    fn history(&self, encoded: &[Bytes]) -> Result<Vec<Bytes>, Failure> {
        Ok(body::list(encoded))
    }

    fn decode_event(&self, event: Event, reply: &mut Reply) -> Result<(), Failure>;

    fn decode_whole(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure>;
}

#[cfg(test)]
mod tests;
