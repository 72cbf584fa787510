//! What the simulator needs to know of an API.

use serde_json::Value;

use crate::sim::request::{SimRequest, SimSequence};

/// One API's requests and responses. Events are returned with their SSE framing.
pub trait SimEndpoint {
    /// Reads a request's body, or says what is wrong with it.
    fn parse_request(&self, body: &Value) -> Result<SimRequest, String>;

    /// The events that open a stream. They are sent together with the first token.
    fn opening_events(&self, _: &SimRequest, _: &SimSequence) -> String {
        String::new()
    }

    /// The event that carries one token's text.
    fn token_event(&self, request: &SimRequest, text: &str) -> String;

    /// The events that close a stream. They are sent together with the last token.
    fn closing_events(&self, request: &SimRequest, sequence: &SimSequence) -> String;

    /// The body of a response that is not streamed.
    fn whole_response(&self, request: &SimRequest, sequence: &SimSequence) -> Value;
}

/// An event that has its type both as its name and in its data.
pub fn named_event(kind: &str, mut data: Value) -> String {
    data["type"] = kind.into();
    format!("event: {kind}\ndata: {data}\n\n")
}
