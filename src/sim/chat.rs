//! The simulator's OpenAI chat completions.

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::Voice;
use super::engine::{Outcome, Prompt};

const MOST_CHOICES: u32 = 128;

pub struct Chat;

impl Voice for Chat {
    fn prompt(&self, body: &Value) -> Result<Prompt, String> {
        Ok(Prompt {
            messages: messages(&body["messages"])?,
            tools: body["tools"].clone(),
            ..options(body)?
        })
    }

    fn opening(&self, prompt: &Prompt, _: &Outcome) -> String {
        chunk(prompt, json!({"role": "assistant", "content": ""}), None)
    }

    fn token(&self, prompt: &Prompt, text: &str) -> String {
        chunk(prompt, json!({"content": text}), None)
    }

    fn closing(&self, prompt: &Prompt, outcome: &Outcome) -> String {
        chunk(prompt, json!({}), Some(finish_reason(outcome)))
            + &stream_end(prompt, outcome, "chat.completion.chunk")
    }

    fn whole(&self, prompt: &Prompt, outcome: &Outcome) -> Value {
        let message = json!({"role": "assistant", "content": outcome.answer.concat()});
        let choice = json!({"message": message, "finish_reason": finish_reason(outcome)});
        completion(prompt, "chat.completion", each_choice(prompt, choice), Some(outcome))
    }
}

fn chunk(prompt: &Prompt, delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"delta": delta, "finish_reason": finish_reason});
    format!(
        "data: {}\n\n",
        completion(prompt, "chat.completion.chunk", each_choice(prompt, choice), None)
    )
}

pub fn each_choice(prompt: &Prompt, choice: Value) -> Vec<Value> {
    let mut choices = vec![choice; prompt.choices];
    choices.iter_mut().enumerate().for_each(|(index, choice)| choice["index"] = index.into());
    choices
}

pub fn completion(
    prompt: &Prompt,
    object: &str,
    choices: Vec<Value>,
    with_usage: Option<&Outcome>,
) -> Value {
    let mut completion = json!({"id": "sim", "object": object, "created": 0, "model": prompt.model, "choices": choices});
    if let Some(outcome) = with_usage {
        completion["usage"] = json!({
            "prompt_tokens": outcome.prompt_tokens(),
            "completion_tokens": outcome.answer.len() * prompt.choices,
            "total_tokens": outcome.prompt_tokens() + outcome.answer.len() * prompt.choices,
            "prompt_tokens_details": {"cached_tokens": outcome.cached_tokens},
        });
        if prompt.wants_tiers {
            let host = outcome.reloaded_tokens;
            completion["sglext"] = json!({"cached_tokens_details": {"device": outcome.cached_tokens - host, "host": host}});
        }
    }
    completion
}

pub fn stream_end(prompt: &Prompt, outcome: &Outcome, object: &str) -> String {
    let usage = prompt
        .wants_usage
        .then(|| format!("data: {}\n\n", completion(prompt, object, vec![], Some(outcome))));
    usage.unwrap_or_default() + "data: [DONE]\n\n"
}

pub fn finish_reason(outcome: &Outcome) -> &'static str {
    if outcome.reached_limit { "length" } else { "stop" }
}

/// Everything but the prompt itself.
pub fn options(body: &Value) -> Result<Prompt, String> {
    let limit = |key: &str| match &body[key] {
        Value::Null => Ok(None),
        value => value
            .as_u64()
            .and_then(|n| u32::try_from(n).ok())
            .map(Some)
            .ok_or(format!("{key} must be a whole number")),
    };
    Ok(Prompt {
        model: body["model"].as_str().unwrap_or("sim").to_owned(),
        choices: limit("n")?.unwrap_or(1).clamp(1, MOST_CHOICES) as usize,
        min_tokens: limit("min_tokens")?,
        max_tokens: limit("max_completion_tokens")?.or(limit("max_tokens")?),
        stream: body["stream"] == true,
        wants_usage: body["stream_options"]["include_usage"] == true,
        wants_tiers: body["return_cached_tokens_details"] == true,
        salt: body["cache_salt"].as_str().map_or(0, |salt| xxh3_64(salt.as_bytes())),
        ..Prompt::default()
    })
}

pub fn messages(list: &Value) -> Result<Vec<(String, String)>, String> {
    let list = list
        .as_array()
        .filter(|list| !list.is_empty())
        .ok_or("messages must be a list of at least one")?;
    let message = |message: &Value| {
        let role = message["role"].as_str().ok_or("a message has no role")?;
        Ok((role.to_owned(), text(&message["content"]) + &text(&message["tool_calls"])))
    };
    list.iter().map(message).collect()
}

/// A part that isn't text counts as its JSON, so that different ones make different prompts.
pub fn text(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text).collect(),
        part => part["text"].as_str().map_or_else(|| part.to_string(), str::to_owned),
    }
}
