//! What a program's callback is shown of each attempt.

use serde_json::{Value, json};

use crate::load::Observer;
use crate::records::{Record, SavedAnswer};

/// An attempt that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The id of its conversation.
    pub conversation_id: &'a str,
    /// Its turn in that conversation, counted from 1.
    pub turn: u32,
    /// The answer's text, which is empty if the attempt failed.
    pub answer: &'a str,
    /// Why it failed, if it did.
    pub error: Option<&'a str>,
    /// The time to its first token.
    pub ttft_ms: Option<f64>,
    /// The time to the end of its reply.
    pub latency_ms: Option<f64>,
    record: &'a Record,
}

impl Request<'_> {
    /// Its line of `requests.jsonl`, in which fields that need the tokenizer are still null.
    pub fn record(&self) -> Value {
        json!(self.record)
    }
}

pub struct Callback<'a>(pub Box<dyn FnMut(&Request) + 'a>);

impl Observer for Callback<'_> {
    fn attempt_ended(&mut self, record: &Record, saved: &SavedAnswer) {
        self.0(&Request {
            conversation_id: &record.conversation_id,
            turn: record.turn,
            answer: &saved.answer.content,
            error: record.error.as_deref(),
            ttft_ms: record.ttft_ms,
            latency_ms: record.latency_ms,
            record,
        });
    }
}
