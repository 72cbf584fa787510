//! The simulator's native DashScope API.

use serde_json::{Value, json};

use super::Voice;
use super::chat::{each_choice, finish_reason, messages, options};
use super::engine::{Outcome, Prompt};

pub struct DashScope {
    /// Here a header asks for it, and not the body.
    pub stream: bool,
}

impl Voice for DashScope {
    fn prompt(&self, body: &Value) -> Result<Prompt, String> {
        let parameters = &body["parameters"];
        if parameters["result_format"] != "message"
            || (self.stream && parameters["incremental_output"] != true)
        {
            return Err(
                "only result_format \"message\" with incremental_output is simulated".into()
            );
        }
        Ok(Prompt {
            messages: messages(&body["input"]["messages"])?,
            stream: self.stream,
            ..options(parameters)?
        })
    }

    fn token(&self, prompt: &Prompt, text: &str) -> String {
        event(&generation(prompt, text, None))
    }

    fn closing(&self, prompt: &Prompt, outcome: &Outcome) -> String {
        event(&generation(prompt, "", Some(outcome)))
    }

    fn whole(&self, prompt: &Prompt, outcome: &Outcome) -> Value {
        generation(prompt, &outcome.answer.concat(), Some(outcome))
    }
}

fn event(data: &Value) -> String {
    format!("id:1\nevent:result\n:HTTP_STATUS/200\ndata:{data}\n\n")
}

fn generation(prompt: &Prompt, text: &str, ended: Option<&Outcome>) -> Value {
    let choice = json!({"message": {"role": "assistant", "content": text}, "finish_reason": ended.map_or("null", finish_reason)});
    let usage = ended.map(|outcome| {
        json!({
            "input_tokens": outcome.prompt_tokens(),
            "output_tokens": outcome.answer.len() * prompt.choices,
            "prompt_tokens_details": {"cached_tokens": outcome.cached_tokens},
        })
    });
    json!({"output": {"choices": each_choice(prompt, choice)}, "usage": usage, "request_id": "sim"})
}
