//! The simulator's native DashScope API.

use serde_json::{Value, json};

use super::endpoint::SimEndpoint;
use super::{openai, parse};
use crate::sim::request::{SimRequest, SimSequence};

pub struct DashScopeEndpoint {
    /// Whether to stream. In this API a header asks for that, and not the body.
    pub stream: bool,
}

impl SimEndpoint for DashScopeEndpoint {
    fn parse_request(&self, body: &Value) -> Result<SimRequest, String> {
        let parameters = &body["parameters"];
        let wants_messages = parameters["result_format"] == "message";
        let is_incremental = parameters["incremental_output"] == true;
        if !wants_messages || (self.stream && !is_incremental) {
            return Err(
                "only result_format \"message\" with incremental_output is simulated".into()
            );
        }
        let messages = parse::messages(&body["input"]["messages"])?;
        let options = parse::options(parameters)?;
        let tools = parameters["tools"].clone();
        Ok(SimRequest { messages, tools, stream: self.stream, ..options })
    }

    fn token_event(&self, request: &SimRequest, text: &str) -> String {
        // DashScope writes the finish reason of an unfinished answer as the string "null".
        event(&response_body(request, text, "null", Value::Null))
    }

    fn closing_events(&self, request: &SimRequest, sequence: &SimSequence) -> String {
        event(&final_body(request, sequence, ""))
    }

    fn whole_response(&self, request: &SimRequest, sequence: &SimSequence) -> Value {
        final_body(request, sequence, &sequence.answer.concat())
    }
}

fn event(data: &Value) -> String {
    format!("id:1\nevent:result\n:HTTP_STATUS/200\ndata:{data}\n\n")
}

/// A body that ends the answer, and so has the finish reason and the usage.
fn final_body(request: &SimRequest, sequence: &SimSequence, text: &str) -> Value {
    let usage = json!({
        "input_tokens": sequence.prompt_tokens(),
        "output_tokens": sequence.answer.len() * request.choices,
        "prompt_tokens_details": {"cached_tokens": sequence.cached_tokens},
    });
    response_body(request, text, openai::finish_reason(sequence), usage)
}

fn response_body(request: &SimRequest, text: &str, finish_reason: &str, usage: Value) -> Value {
    let choice = json!({
        "message": {"role": "assistant", "content": text},
        "finish_reason": finish_reason,
    });
    let choices = openai::numbered_choices(request, choice);
    json!({"output": {"choices": choices}, "usage": usage, "request_id": "sim"})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tools_among_the_parameters_reach_the_prompt() {
        let tools = json!([{"type": "function", "function": {"name": "f"}}]);
        let body = json!({
            "input": {"messages": [{"role": "user", "content": "q"}]},
            "parameters": {"result_format": "message", "tools": tools},
        });
        let endpoint = DashScopeEndpoint { stream: false };
        assert_eq!(endpoint.parse_request(&body).unwrap().tools, tools);
    }
}
