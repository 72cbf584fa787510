//! The simulator's Anthropic Messages API.

use serde_json::{Value, json};

use super::Voice;
use super::chat::{messages, options, text};
use super::engine::{Outcome, Prompt};

pub struct Anthropic;

impl Voice for Anthropic {
    fn prompt(&self, body: &Value) -> Result<Prompt, String> {
        let mut messages = messages(&body["messages"])?;
        if let Some((role, _)) =
            messages.iter().find(|(role, _)| role != "user" && role != "assistant")
        {
            return Err(format!("messages: unexpected role {role:?}"));
        }
        if !body["system"].is_null() {
            messages.insert(0, ("system".into(), text(&body["system"])));
        }
        let options = options(body)?;
        options.max_tokens.ok_or("max_tokens is required")?;
        Ok(Prompt { messages, ..options })
    }

    fn opening(&self, prompt: &Prompt, outcome: &Outcome) -> String {
        event("message_start", json!({"message": message(prompt, outcome, json!([]), None, 1)}))
            + &event(
                "content_block_start",
                json!({"index": 0, "content_block": {"type": "text", "text": ""}}),
            )
    }

    fn token(&self, _: &Prompt, text: &str) -> String {
        event(
            "content_block_delta",
            json!({"index": 0, "delta": {"type": "text_delta", "text": text}}),
        )
    }

    fn closing(&self, _: &Prompt, outcome: &Outcome) -> String {
        let ending = json!({"delta": {"stop_reason": "max_tokens"}, "usage": {"output_tokens": outcome.answer.len()}});
        event("content_block_stop", json!({"index": 0}))
            + &event("message_delta", ending)
            + &event("message_stop", json!({}))
    }

    fn whole(&self, prompt: &Prompt, outcome: &Outcome) -> Value {
        let content = json!([{"type": "text", "text": outcome.answer.concat()}]);
        message(prompt, outcome, content, Some("max_tokens"), outcome.answer.len())
    }
}

fn event(kind: &str, mut data: Value) -> String {
    data["type"] = kind.into();
    format!("event: {kind}\ndata: {data}\n\n")
}

fn message(
    prompt: &Prompt,
    outcome: &Outcome,
    content: Value,
    stop_reason: Option<&str>,
    output_tokens: usize,
) -> Value {
    let usage = json!({
        "input_tokens": outcome.prompt_tokens() - outcome.cached_tokens,
        "cache_read_input_tokens": outcome.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": output_tokens,
    });
    json!({"id": "sim", "type": "message", "role": "assistant", "model": prompt.model, "content": content, "stop_reason": stop_reason, "usage": usage})
}
