//! The replies of OpenAI's chat and text completions, with the additions that engines make to them.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::json::{self, RawText};
use super::reply::{OutputKind, Reply};
use super::usage::{Usage, token_count};
use crate::base::failure::{Failure, Outcome};

/// An event or a whole reply. They differ only in that an event's choices have a `delta`, and a
/// whole reply's have a `message`.
#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<Vec<CompletionChoice<'a>>>,
    #[serde(borrow)]
    object: Option<RawText<'a>>,
    usage: Option<Value>,
    /// llama.cpp's own figures.
    timings: Option<Value>,
    /// SGLang's extensions.
    sglext: Option<Value>,
    /// vLLM's own figures.
    metrics: Option<Value>,
    /// Dynamo's extensions.
    nvext: Option<Value>,
    message: Option<IgnoredAny>,
    code: Option<IgnoredAny>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
pub struct CompletionChoice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<ChoiceMessage<'a>>,
    #[serde(borrow)]
    message: Option<ChoiceMessage<'a>>,
    /// A text completion's output.
    #[serde(borrow)]
    text: Option<RawText<'a>>,
    #[serde(borrow)]
    finish_reason: Option<RawText<'a>>,
    /// A provider's error, which OpenRouter puts inside the choice.
    error: Option<Value>,
}

/// The assistant's message, or one event's part of it.
#[derive(Deserialize)]
struct ChoiceMessage<'a> {
    #[serde(borrow)]
    content: Option<RawText<'a>>,
    #[serde(borrow)]
    refusal: Option<RawText<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<RawText<'a>>,
    #[serde(borrow)]
    reasoning: Option<RawText<'a>>,
    tool_calls: Option<Vec<Value>>,
}

/// Adds one event's data, or a whole reply, to `reply`.
pub fn decode(json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
    let completion: Completion = json::parse(json)?;
    if completion.is_error() {
        return Err(json::stream_error(json));
    }
    if let Some(timings) = &completion.timings {
        read_llama_cpp_timings(timings, &mut reply.usage);
    }
    if let Some(sglext) = &completion.sglext {
        read_sglang_tiers(sglext, &mut reply.usage);
    }
    if let Some(metrics) = &completion.metrics {
        reply.queue_ms = duration_ms(&metrics["queue_time_ms"]).or(reply.queue_ms);
    }
    if let Some(nvext) = &completion.nvext {
        read_dynamo_extensions(nvext, reply);
    }
    if let Some(usage) = &completion.usage {
        reply.usage.update(usage);
    }
    if let Some(choices) = &completion.choices {
        for choice in choices {
            choice.add_to(reply)?;
        }
    }
    Ok(())
}

/// Older builds of llama.cpp report cached tokens only in their timings.
fn read_llama_cpp_timings(timings: &Value, usage: &mut Usage) {
    usage.cached = token_count(timings, &["/cache_n"]).or(usage.cached);
}

/// SGLang splits the cached tokens by tier if the request asks for it.
fn read_sglang_tiers(sglext: &Value, usage: &mut Usage) {
    let details = &sglext["cached_tokens_details"];
    if details.is_object() {
        usage.tiers = ["/device", "/host", "/storage"].map(|tier| token_count(details, &[tier]));
    }
}

/// Dynamo gives these fields if the request asks for them. The worker that prefills is the one
/// whose cache is hit, and each of its data-parallel ranks has a cache of its own.
fn read_dynamo_extensions(nvext: &Value, reply: &mut Reply) {
    let worker = &nvext["worker_id"];
    if let Some(id) = worker["prefill_worker_id"].as_u64() {
        let rank = worker["prefill_dp_rank"].as_u64().unwrap_or(0);
        reply.replica = Some(format!("worker {id}, rank {rank}"));
    }
    reply.queue_ms = duration_ms(&nvext["timing"]["prefill_wait_time_ms"]).or(reply.queue_ms);
}

fn duration_ms(value: &Value) -> Option<f64> {
    value.as_f64().filter(|&ms| ms >= 0.0)
}

impl Completion<'_> {
    fn is_error(&self) -> bool {
        let is_bare_error = self.choices.is_none() && self.message.is_some() && self.code.is_some();
        is_bare_error || json::is_error(&self.error) || RawText::bytes(&self.object) == b"error"
    }
}

impl<'a> CompletionChoice<'a> {
    /// A first choice that has only text and a finish reason.
    pub fn from_text(text: Option<RawText<'a>>, finish_reason: Option<RawText<'a>>) -> Self {
        Self { text, finish_reason, ..Self::default() }
    }

    pub fn add_to(&self, reply: &mut Reply) -> Result<(), Failure> {
        if json::is_error(&self.error) {
            let error_body = json!({"error": self.error}).to_string();
            return Err(json::stream_error(error_body.as_bytes()));
        }
        let message = self.delta.as_ref().or(self.message.as_ref());
        if message.is_none() && self.text.is_none() && self.finish_reason.is_none() {
            return Ok(());
        }

        let index = self.index.unwrap_or(0);
        match message {
            Some(message) => message.add_to(reply, index),
            None => reply.add_text(index, OutputKind::Content, RawText::bytes(&self.text)),
        }

        let finish_reason = RawText::bytes(&self.finish_reason);
        reply.update_choice(index, finish_reason);
        if matches!(finish_reason, b"error" | b"abort" | b"insufficient_system_resource") {
            let reason = String::from_utf8_lossy(finish_reason);
            let why = format!("the server gave up on the answer: {reason}");
            return Err(Outcome::StreamError.because(why));
        }
        Ok(())
    }
}

impl ChoiceMessage<'_> {
    fn add_to(&self, reply: &mut Reply, choice: u32) {
        // A server that is moving from one name to the other sends the same text under both.
        let mut reasoning = RawText::bytes(&self.reasoning_content);
        if reasoning.is_empty() {
            reasoning = RawText::bytes(&self.reasoning);
        }
        reply.add_text(choice, OutputKind::Reasoning, reasoning);
        reply.add_text(choice, OutputKind::Content, RawText::bytes(&self.content));
        reply.add_text(choice, OutputKind::Content, RawText::bytes(&self.refusal));
        if let Some(calls) = &self.tool_calls {
            for call in calls {
                add_tool_call(reply, choice, call);
            }
        }
    }
}

fn add_tool_call(reply: &mut Reply, choice: u32, call: &Value) {
    if call["id"].as_str().is_some_and(|id| !id.is_empty()) {
        reply.mark_output(OutputKind::ToolCall);
    }
    for field in [&call["function"]["name"], &call["function"]["arguments"]] {
        match field {
            Value::Null => {}
            Value::String(text) => reply.add_text(choice, OutputKind::ToolCall, text.as_bytes()),
            other => reply.add_text(choice, OutputKind::ToolCall, other.to_string().as_bytes()),
        }
    }
}
