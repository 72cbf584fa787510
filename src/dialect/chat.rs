//! OpenAI chat completions, which nearly every server speaks.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::json::{self, Text};
use super::reply::Output;
use super::{Dialect, Event, Reply};
use crate::base::failure::{Failure, Outcome};

pub struct Chat;

impl Dialect for Chat {
    fn path(&self) -> &'static str {
        "/v1/chat/completions"
    }

    fn decode_event(&self, event: Event, reply: &mut Reply) -> Result<(), Failure> {
        decode(event.data, reply)
    }

    fn decode_whole(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        decode(json, reply)
    }
}

/// An event or a whole reply: they differ only in `delta` against `message`.
#[derive(Deserialize)]
struct Completion<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    #[serde(borrow)]
    object: Option<Text<'a>>,
    usage: Option<Value>,
    timings: Option<Value>,
    sglext: Option<Value>,
    message: Option<IgnoredAny>,
    code: Option<IgnoredAny>,
    error: Option<Value>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Said<'a>>,
    #[serde(borrow)]
    message: Option<Said<'a>>,
    /// Of a text completion.
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    finish_reason: Option<Text<'a>>,
    /// Where OpenRouter puts a provider's error.
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Said<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    #[serde(borrow)]
    refusal: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning_content: Option<Text<'a>>,
    #[serde(borrow)]
    reasoning: Option<Text<'a>>,
    tool_calls: Option<Vec<Value>>,
}

pub fn decode(json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
    let completion: Completion = json::parse(json)?;
    let is_bare_error =
        completion.choices.is_none() && completion.message.and(completion.code).is_some();
    if is_bare_error
        || json::is_error(&completion.error)
        || Text::bytes(&completion.object) == b"error"
    {
        return Err(json::stream_error(json));
    }
    if let Some(timings) = &completion.timings {
        reply.usage.fill_from_timings(timings);
    }
    if let Some(extension) = &completion.sglext {
        reply.usage.fill_from_extension(extension);
    }
    if let Some(usage) = &completion.usage {
        reply.usage.update(usage);
    }
    completion.choices.iter().flatten().try_for_each(|choice| choice.add_to(reply))
}

impl<'a> Choice<'a> {
    pub fn plain(text: Option<Text<'a>>, finish_reason: Option<Text<'a>>) -> Self {
        Self { index: None, delta: None, message: None, text, finish_reason, error: None }
    }

    pub fn add_to(&self, reply: &mut Reply) -> Result<(), Failure> {
        if json::is_error(&self.error) {
            return Err(json::stream_error(
                serde_json::json!({"error": self.error}).to_string().as_bytes(),
            ));
        }
        if self.delta.is_none()
            && self.message.is_none()
            && self.text.is_none()
            && self.finish_reason.is_none()
        {
            return Ok(());
        }
        let index = self.index.unwrap_or(0);
        if let Some(said) = self.delta.as_ref().or(self.message.as_ref()) {
            // Servers between the two names send the same text under both.
            let reasoning = Text::bytes(&said.reasoning_content);
            let reasoning =
                if reasoning.is_empty() { Text::bytes(&said.reasoning) } else { reasoning };
            reply.add(index, Output::Reasoning, reasoning);
            reply.add(index, Output::Content, Text::bytes(&said.content));
            reply.add(index, Output::Content, Text::bytes(&said.refusal));
            for call in said.tool_calls.iter().flatten() {
                add_tool_call(reply, index, call);
            }
        } else {
            reply.add(index, Output::Content, Text::bytes(&self.text));
        }
        let finish_reason = Text::bytes(&self.finish_reason);
        reply.choice(index, finish_reason);
        match finish_reason {
            b"error" | b"abort" | b"insufficient_system_resource" => Err(Outcome::StreamError
                .because(format!(
                    "the server gave up on the answer: {}",
                    String::from_utf8_lossy(finish_reason)
                ))),
            _ => Ok(()),
        }
    }
}

fn add_tool_call(reply: &mut Reply, choice: u32, call: &Value) {
    if call["id"].as_str().is_some_and(|id| !id.is_empty()) {
        reply.mark_output(Output::ToolCall);
    }
    for field in [&call["function"]["name"], &call["function"]["arguments"]] {
        match field {
            Value::Null => {}
            Value::String(text) => reply.add(choice, Output::ToolCall, text.as_bytes()),
            whole => reply.add(choice, Output::ToolCall, whole.to_string().as_bytes()),
        }
    }
}
