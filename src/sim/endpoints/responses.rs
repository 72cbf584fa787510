//! The simulator's Responses API.

use serde_json::{Value, json};

use super::endpoint::{SimEndpoint, named_event};
use super::parse;
use crate::sim::request::{SimMessage, SimRequest, SimSequence};

pub struct ResponsesEndpoint;

impl SimEndpoint for ResponsesEndpoint {
    fn parse_request(&self, body: &Value) -> Result<SimRequest, String> {
        let mut messages = Vec::new();
        if let Some(text) = body["instructions"].as_str() {
            messages.push(SimMessage { role: "system".into(), text: text.into() });
        }
        match &body["input"] {
            Value::String(text) => {
                messages.push(SimMessage { role: "user".into(), text: text.clone() })
            }
            Value::Array(items) if !items.is_empty() => {
                for item in items {
                    add_item(item, &mut messages)?;
                }
            }
            _ => return Err("input must be text, or a list of at least one item".into()),
        }
        Ok(SimRequest {
            messages,
            tools: body["tools"].clone(),
            max_tokens: parse::whole_number(body, "max_output_tokens")?,
            previous_response_id: body["previous_response_id"].as_str().map(str::to_owned),
            is_stored: body["store"] != false,
            ..parse::options(body)?
        })
    }

    fn opening_events(&self, _: &SimRequest, sequence: &SimSequence) -> String {
        let response = json!({"id": sequence.response_id, "status": "in_progress", "output": []});
        named_event("response.created", json!({"response": response}))
    }

    fn token_event(&self, _: &SimRequest, text: &str) -> String {
        let data = json!({"output_index": 0, "content_index": 0, "delta": text});
        named_event("response.output_text.delta", data)
    }

    fn closing_events(&self, request: &SimRequest, sequence: &SimSequence) -> String {
        let response = self.whole_response(request, sequence);
        named_event(&format!("response.{}", status(sequence)), json!({"response": response}))
    }

    fn whole_response(&self, request: &SimRequest, sequence: &SimSequence) -> Value {
        let content = json!([{"type": "output_text", "text": sequence.answer.concat()}]);
        let mut response = json!({
            "id": sequence.response_id,
            "object": "response",
            "model": request.model,
            "status": status(sequence),
            "output": [{"type": "message", "role": "assistant", "content": content}],
            "usage": {
                "input_tokens": sequence.prompt_tokens(),
                "input_tokens_details": {"cached_tokens": sequence.cached_tokens},
                "output_tokens": sequence.answer.len(),
                "total_tokens": sequence.prompt_tokens() + sequence.answer.len(),
            },
        });
        if sequence.reached_limit {
            response["incomplete_details"] = json!({"reason": "max_output_tokens"});
        }
        response
    }
}

fn status(sequence: &SimSequence) -> &'static str {
    if sequence.reached_limit { "incomplete" } else { "completed" }
}

fn add_item(item: &Value, messages: &mut Vec<SimMessage>) -> Result<(), String> {
    let (role, text) = match (item["type"].as_str(), item["role"].as_str()) {
        (_, Some(role)) => (role, parse::content_text(&item["content"])),
        (Some("function_call"), _) => ("assistant", item.to_string()),
        (Some("function_call_output"), _) => ("tool", parse::content_text(&item["output"])),
        (Some("reasoning"), _) => return Ok(()),
        _ => return Err("an item of the input has neither a role nor a known type".into()),
    };
    match messages.last_mut() {
        // A call belongs to the assistant's message before it.
        Some(last) if last.role == "assistant" && item["type"] == "function_call" => {
            last.text += &text
        }
        _ => messages.push(SimMessage { role: role.into(), text }),
    }
    Ok(())
}
