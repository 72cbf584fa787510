//! The parts of a response that OpenAI's chat and text completions have in common. DashScope
//! borrows the choices and the finish reason.

use serde_json::{Value, json};

use crate::sim::request::{SimRequest, SimSequence};

/// Copies `choice` as often as the request asks, and gives each copy its index.
pub fn numbered_choices(request: &SimRequest, choice: Value) -> Vec<Value> {
    let mut choices = vec![choice; request.choices];
    for (index, choice) in choices.iter_mut().enumerate() {
        choice["index"] = index.into();
    }
    choices
}

pub fn finish_reason(sequence: &SimSequence) -> &'static str {
    if sequence.reached_limit { "length" } else { "stop" }
}

/// One event of a stream. `object` is the API's name for the kind of body.
pub fn chunk_event(request: &SimRequest, object: &str, choice: Value) -> String {
    data_event(&completion(request, object, numbered_choices(request, choice)))
}

/// The events after the last choice: the usage if the request asks for it, and `[DONE]`.
pub fn stream_end(request: &SimRequest, sequence: &SimSequence, object: &str) -> String {
    let mut events = String::new();
    if request.wants_usage {
        events = data_event(&completion_with_usage(request, sequence, object, Vec::new()));
    }
    events + "data: [DONE]\n\n"
}

pub fn completion_with_usage(
    request: &SimRequest,
    sequence: &SimSequence,
    object: &str,
    choices: Vec<Value>,
) -> Value {
    let mut completion = completion(request, object, choices);
    let completion_tokens = sequence.answer.len() * request.choices;
    completion["usage"] = json!({
        "prompt_tokens": sequence.prompt_tokens(),
        "completion_tokens": completion_tokens,
        "total_tokens": sequence.prompt_tokens() + completion_tokens,
        "prompt_tokens_details": {"cached_tokens": sequence.cached_tokens},
    });
    completion["metrics"] = json!({"queue_time_ms": sequence.queue_ms});
    if request.wants_tiers {
        let host = sequence.reloaded_tokens;
        let device = sequence.cached_tokens - host;
        completion["sglext"] = json!({"cached_tokens_details": {"device": device, "host": host}});
    }
    completion
}

fn completion(request: &SimRequest, object: &str, choices: Vec<Value>) -> Value {
    json!({"id": "sim", "object": object, "created": 0, "model": request.model, "choices": choices})
}

fn data_event(data: &Value) -> String {
    format!("data: {data}\n\n")
}
