//! The simulator's OpenAI text completions.

use serde_json::{Value, json};

use super::endpoint::SimEndpoint;
use super::{openai, parse};
use crate::sim::request::{SimRequest, SimSequence};

const OBJECT: &str = "text_completion";

pub struct CompletionsEndpoint;

impl SimEndpoint for CompletionsEndpoint {
    fn parse_request(&self, body: &Value) -> Result<SimRequest, String> {
        let prompt = body["prompt"].as_str().unwrap_or("");
        if prompt.is_empty() {
            return Err("prompt must be text".into());
        }
        let options = parse::options(body)?;
        Ok(SimRequest { raw_prompt: Some(prompt.to_owned()), ..options })
    }

    fn token_event(&self, request: &SimRequest, text: &str) -> String {
        openai::chunk_event(request, OBJECT, choice(text, None))
    }

    fn closing_events(&self, request: &SimRequest, sequence: &SimSequence) -> String {
        let last_choice = choice("", Some(openai::finish_reason(sequence)));
        let finish = openai::chunk_event(request, OBJECT, last_choice);
        finish + &openai::stream_end(request, sequence, OBJECT)
    }

    fn whole_response(&self, request: &SimRequest, sequence: &SimSequence) -> Value {
        let choice = choice(&sequence.answer.concat(), Some(openai::finish_reason(sequence)));
        let choices = openai::numbered_choices(request, choice);
        openai::completion_with_usage(request, sequence, OBJECT, choices)
    }
}

fn choice(text: &str, finish_reason: Option<&str>) -> Value {
    json!({"text": text, "finish_reason": finish_reason})
}
