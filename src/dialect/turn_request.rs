//! What differs from one request to the next.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Bounds on an answer's tokens. A bound that is absent is not sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lengths {
    pub min: Option<u32>,
    pub max: Option<u32>,
}

/// The parts of a request that belong to one turn of one conversation.
#[derive(Default)]
pub struct TurnRequest<'a> {
    pub conversation_id: &'a str,
    /// The conversation's own fields as a JSON object, or no bytes if it has none.
    pub fields: &'a [u8],
    /// The messages to send, in the pieces that `Codec::encode` returned.
    pub history: &'a [Bytes],
    /// The stored response that stands for all the messages before those of `history`.
    pub previous_response_id: Option<&'a str>,
    /// The latest message's text, if the query template needs it.
    pub question: &'a str,
    pub lengths: Lengths,
}

impl TurnRequest<'_> {
    pub(super) fn conversation_fields(&self) -> Map<String, Value> {
        serde_json::from_slice(self.fields).unwrap_or_default()
    }
}
