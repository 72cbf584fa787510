//! Putting a request together from the run's options and one turn.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Body, Decoder, Dialect, chat};
use crate::base::conversation::Message;
use crate::base::failure::Failure;

/// Marks the history's place in an envelope. No flag or id can hold it: it has a NUL.
pub const HISTORY: &str = "\0history";
const HISTORY_JSON: &[u8] = br#""\u0000history""#;

/// What is the same in every request of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestOptions {
    pub model: String,
    pub stream: bool,
    pub send_conversation_id: bool,
}

/// Bounds on an answer's tokens. An absent one is not sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lengths {
    pub min: Option<u32>,
    pub max: Option<u32>,
}

/// What differs from one request to the next.
pub struct Ask<'a> {
    pub conversation_id: &'a str,
    pub history: &'a [Bytes],
    pub lengths: Lengths,
}

/// A dialect together with the run's options.
pub struct Speaker {
    options: RequestOptions,
    dialect: Box<dyn Dialect>,
}

impl RequestOptions {
    /// The fields that OpenAI-style endpoints share.
    pub(super) fn openai_fields(&self, history_key: &str, lengths: Lengths) -> Map<String, Value> {
        let fields = [
            ("model", json!(self.model)),
            (history_key, json!(HISTORY)),
            ("temperature", json!(0)),
            ("seed", json!(0)),
            ("stream", json!(self.stream)),
            ("stream_options", json!(self.stream.then(|| json!({"include_usage": true})))),
            ("min_tokens", json!(lengths.min)),
            ("max_tokens", json!(lengths.max)),
        ];
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.into(), value))
            .collect()
    }
}

impl Speaker {
    pub fn new(options: RequestOptions) -> Self {
        Self { options, dialect: Box::new(chat::Chat) }
    }

    pub fn options(&self) -> &RequestOptions {
        &self.options
    }

    pub fn path(&self) -> &'static str {
        self.dialect.path()
    }

    pub fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        self.dialect.headers(api_key, self.options.stream)
    }

    /// A piece of history, ready to be sent any number of times.
    pub fn encode(&self, messages: &[Message]) -> Bytes {
        self.dialect.encode(messages)
    }

    pub fn body(&self, ask: &Ask) -> Result<Body, Failure> {
        let mut envelope = self.dialect.envelope(&self.options, ask.lengths);
        if self.options.send_conversation_id {
            envelope.insert("conversation_id".into(), ask.conversation_id.into());
        }
        let json = Bytes::from(serde_json::to_vec(&envelope).expect("JSON values serialise"));
        let Some(at) = memchr::memmem::find(&json, HISTORY_JSON) else {
            return Ok([json].into_iter().collect());
        };
        let (before, after) = (json.slice(..at), json.slice(at + HISTORY_JSON.len()..));
        Ok([before].into_iter().chain(self.dialect.history(ask.history)?).chain([after]).collect())
    }

    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::new(&*self.dialect)
    }
}
