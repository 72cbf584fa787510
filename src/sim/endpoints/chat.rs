//! The simulator's OpenAI chat completions.

use serde_json::{Value, json};

use super::endpoint::SimEndpoint;
use super::{openai, parse};
use crate::sim::request::{SimRequest, SimSequence};

const CHUNK_OBJECT: &str = "chat.completion.chunk";

pub struct ChatEndpoint;

impl SimEndpoint for ChatEndpoint {
    fn parse_request(&self, body: &Value) -> Result<SimRequest, String> {
        let messages = parse::messages(&body["messages"])?;
        let options = parse::options(body)?;
        Ok(SimRequest { messages, tools: body["tools"].clone(), ..options })
    }

    fn opening_events(&self, request: &SimRequest, _: &SimSequence) -> String {
        delta_event(request, json!({"role": "assistant", "content": ""}), None)
    }

    fn token_event(&self, request: &SimRequest, text: &str) -> String {
        delta_event(request, json!({"content": text}), None)
    }

    fn closing_events(&self, request: &SimRequest, sequence: &SimSequence) -> String {
        let finish = delta_event(request, json!({}), Some(openai::finish_reason(sequence)));
        finish + &openai::stream_end(request, sequence, CHUNK_OBJECT)
    }

    fn whole_response(&self, request: &SimRequest, sequence: &SimSequence) -> Value {
        let message = json!({"role": "assistant", "content": sequence.answer.concat()});
        let choice = json!({"message": message, "finish_reason": openai::finish_reason(sequence)});
        let choices = openai::numbered_choices(request, choice);
        openai::completion_with_usage(request, sequence, "chat.completion", choices)
    }
}

fn delta_event(request: &SimRequest, delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"delta": delta, "finish_reason": finish_reason});
    openai::chunk_event(request, CHUNK_OBJECT, choice)
}
