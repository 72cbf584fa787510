//! What each API's file provides: an `ApiDefinition` and a `WireFormat`.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::adaptation::Adaptation;
use super::body::{self, Body};
use super::options::RequestOptions;
use super::reply::Reply;
use super::turn_request::TurnRequest;
use crate::base::conversation::Message;
use crate::base::error::Error;
use crate::base::failure::Failure;

/// A request's settings under their names in OpenAI's chat API.
pub type Fields = Map<String, Value>;

/// What is known of an API before any run is set up.
pub struct ApiDefinition {
    /// The last segments of the endpoint's path, by which a URL names this API.
    pub endpoint_suffix: &'static str,
    /// The environment variable that holds this API's key, if it has one of its own.
    pub key_variable: Option<&'static str>,
    /// The domain of the vendor whose API this is, unless any server may offer it.
    pub vendors_domain: Option<&'static str>,
    /// Whether the client applies the chat template, and not the server.
    pub renders_prompt: bool,
    /// Whether this is one of OpenAI's completions APIs, which take an engine's extensions.
    pub is_openai: bool,
    /// The finish reason of an answer that the model has ended by itself.
    pub natural_end: &'static str,
    /// The body's fields without which a request is no longer the same kind of request.
    pub essential_fields: &'static [&'static str],
    /// Makes the API's wire format for one run.
    pub wire_format: fn(&RequestOptions) -> Result<Box<dyn WireFormat>, Error>,
}

/// How one API's requests are written and its replies are read. The default methods write
/// requests for OpenAI's chat API.
pub trait WireFormat: Send + Sync {
    /// The endpoint's path on a server at its usual address.
    fn path(&self) -> &'static str;

    fn headers(&self, api_key: Option<&str>, _stream: bool) -> Vec<(&'static str, String)> {
        bearer_headers(api_key)
    }

    /// The keys that lead to the history in a body. There is at least one.
    fn history_keys(&self) -> &'static [&'static str] {
        &["messages"]
    }

    /// Whether the API has an equivalent of this field of OpenAI's chat API.
    fn supports(&self, _field: &str) -> bool {
        true
    }

    /// Turns the supported fields into this API's body, without the history.
    fn translate_fields(&self, fields: Fields) -> Map<String, Value> {
        fields
    }

    /// The adaptations that only this API has.
    fn own_adaptations(&self) -> &'static [Adaptation] {
        &[]
    }

    /// Marks the messages that open a request as worth caching, where the API needs that.
    fn mark_opening(&self, _messages: &mut [Message]) {}

    /// The body's field that takes the instructions which open a request, unless they are messages.
    fn instructions_field(&self) -> Option<&'static str> {
        None
    }

    /// Encodes messages as items of a JSON list, each with a comma before it. A message is encoded
    /// once, however many requests send it.
    fn encode(&self, messages: &[Message]) -> Bytes {
        body::list_items(messages)
    }

    /// Makes the JSON of a request's history from the pieces that `encode` returned.
    fn history_json(&self, request: &TurnRequest) -> Result<Vec<Bytes>, String> {
        Ok(body::list(request.history))
    }

    /// Makes any last change to a body that already holds its history.
    fn finish_body(&self, body: Body) -> Result<Body, String> {
        Ok(body)
    }

    /// Adds one event's data, or a whole reply, to `reply`.
    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure>;
}

/// The `Authorization` header for a key, or no header if there is no key.
pub fn bearer_headers(api_key: Option<&str>) -> Vec<(&'static str, String)> {
    match api_key {
        Some(key) => vec![("authorization", format!("Bearer {key}"))],
        None => Vec::new(),
    }
}
