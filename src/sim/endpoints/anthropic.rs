//! The simulator's Anthropic Messages API.

use serde_json::{Value, json};

use super::endpoint::{SimEndpoint, named_event};
use super::parse;
use crate::sim::request::{SimMessage, SimRequest, SimSequence};

/// This API requires `max_tokens`, and a simulated answer never stops short of its limit.
const STOP_REASON: &str = "max_tokens";

pub struct AnthropicEndpoint;

impl SimEndpoint for AnthropicEndpoint {
    fn parse_request(&self, body: &Value) -> Result<SimRequest, String> {
        let mut messages = parse::messages(&body["messages"])?;
        for SimMessage { role, .. } in &messages {
            if role != "user" && role != "assistant" {
                return Err(format!("messages: unexpected role {role:?}"));
            }
        }
        if !body["system"].is_null() {
            let text = parse::content_text(&body["system"]);
            messages.insert(0, SimMessage { role: "system".into(), text });
        }
        let options = parse::options(body)?;
        if options.max_tokens.is_none() {
            return Err("max_tokens is required".into());
        }
        Ok(SimRequest { messages, tools: chat_tools(&body["tools"]), ..options })
    }

    fn opening_events(&self, request: &SimRequest, sequence: &SimSequence) -> String {
        let empty_message = message(request, sequence, json!([]), None, 1);
        let empty_block = json!({"type": "text", "text": ""});
        let mut events = named_event("message_start", json!({"message": empty_message}));
        events +=
            &named_event("content_block_start", json!({"index": 0, "content_block": empty_block}));
        events
    }

    fn token_event(&self, _: &SimRequest, text: &str) -> String {
        let data = json!({"index": 0, "delta": {"type": "text_delta", "text": text}});
        named_event("content_block_delta", data)
    }

    fn closing_events(&self, _: &SimRequest, sequence: &SimSequence) -> String {
        let ending = json!({
            "delta": {"stop_reason": STOP_REASON},
            "usage": {"output_tokens": sequence.answer.len()},
        });
        let mut events = named_event("content_block_stop", json!({"index": 0}));
        events += &named_event("message_delta", ending);
        events += &named_event("message_stop", json!({}));
        events
    }

    fn whole_response(&self, request: &SimRequest, sequence: &SimSequence) -> Value {
        let content = json!([{"type": "text", "text": sequence.answer.concat()}]);
        message(request, sequence, content, Some(STOP_REASON), sequence.answer.len())
    }
}

/// Puts tools in the chat API's form, which is the one that chat templates read. That also leaves
/// out cache breakpoints, which are no part of the prompt.
fn chat_tools(tools: &Value) -> Value {
    let Some(tools) = tools.as_array() else {
        return Value::Null;
    };
    let chat_tool = |tool: &Value| {
        let function = json!({
            "name": tool["name"],
            "description": tool["description"].as_str().unwrap_or(""),
            "parameters": tool["input_schema"],
        });
        json!({"type": "function", "function": function})
    };
    tools.iter().map(chat_tool).collect()
}

fn message(
    request: &SimRequest,
    sequence: &SimSequence,
    content: Value,
    stop_reason: Option<&str>,
    output_tokens: usize,
) -> Value {
    json!({
        "id": "sim",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": stop_reason,
        "usage": {
            "input_tokens": sequence.prompt_tokens() - sequence.cached_tokens,
            "cache_read_input_tokens": sequence.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": output_tokens,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tools_reach_the_prompt_as_those_of_a_chat() {
        let mut body = json!({"messages": [{"role": "user", "content": "q"}], "max_tokens": 1});
        assert!(AnthropicEndpoint.parse_request(&body).unwrap().tools.is_null());

        body["tools"] = json!([{"name": "f", "description": "Does f.",
            "input_schema": {"type": "object"}, "cache_control": {"type": "ephemeral"}}]);
        let function =
            json!({"name": "f", "description": "Does f.", "parameters": {"type": "object"}});
        let request = AnthropicEndpoint.parse_request(&body).unwrap();
        assert_eq!(request.tools, json!([{"type": "function", "function": function}]));
    }
}
