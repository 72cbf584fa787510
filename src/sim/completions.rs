//! The simulator's OpenAI text completions.

use serde_json::{Value, json};

use super::Voice;
use super::chat::{completion, each_choice, finish_reason, options, stream_end};
use super::engine::{Outcome, Prompt};

const OBJECT: &str = "text_completion";

pub struct Completions;

impl Voice for Completions {
    fn prompt(&self, body: &Value) -> Result<Prompt, String> {
        let text =
            body["prompt"].as_str().filter(|text| !text.is_empty()).ok_or("prompt must be text")?;
        Ok(Prompt { bare_text: Some(text.to_owned()), ..options(body)? })
    }

    fn token(&self, prompt: &Prompt, text: &str) -> String {
        chunk(prompt, text, None)
    }

    fn closing(&self, prompt: &Prompt, outcome: &Outcome) -> String {
        chunk(prompt, "", Some(finish_reason(outcome))) + &stream_end(prompt, outcome, OBJECT)
    }

    fn whole(&self, prompt: &Prompt, outcome: &Outcome) -> Value {
        let choice =
            json!({"text": outcome.answer.concat(), "finish_reason": finish_reason(outcome)});
        completion(prompt, OBJECT, each_choice(prompt, choice), Some(outcome))
    }
}

fn chunk(prompt: &Prompt, text: &str, finish_reason: Option<&str>) -> String {
    let choices = each_choice(prompt, json!({"text": text, "finish_reason": finish_reason}));
    format!("data: {}\n\n", completion(prompt, OBJECT, choices, None))
}
