//! A conversation, as every input format delivers it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    pub id: String,
    pub turns: Vec<Turn>,
}

/// One request: the messages that it adds to the history, and the answer to them.
#[derive(Clone, Debug, PartialEq)]
pub struct Turn {
    pub prompt: Vec<Message>,
    pub answer: Option<Message>,
    /// The length that the answer was generated at, where tokenizing it again gives another.
    pub generated_tokens: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

/// Serialises as a message of the OpenAI chat API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    /// A string, a list of parts, or null beside tool calls.
    pub content: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<String>,
    /// Anthropic takes reasoning back only with the signature that it came with.
    #[serde(skip)]
    pub reasoning_signature: Option<String>,
    /// The content's tokens, once someone has counted them.
    #[serde(skip)]
    pub tokens: Option<u32>,
}

impl Message {
    pub fn new(role: Role, content: impl Into<Value>) -> Self {
        let content = content.into();
        Self {
            role,
            content,
            name: None,
            tool_calls: Vec::new(),
            tool_call_id: None,
            reasoning_content: None,
            reasoning_signature: None,
            tokens: None,
        }
    }

    /// The content without images or other parts that are not text.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.content {
            Value::String(text) => Cow::Borrowed(text),
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            _ => Cow::Borrowed(""),
        }
    }

    /// The text, and the names and arguments of the tools that it calls.
    pub fn generated_text(&self) -> Cow<'_, str> {
        let mut text = self.text();
        for function in self.tool_calls.iter().map(|call| &call["function"]) {
            let fields = ["name", "arguments"].map(|key| function[key].as_str().unwrap_or(""));
            text.to_mut().extend(fields);
        }
        text
    }
}

impl Conversation {
    /// Cuts the messages into requests, one wherever the assistant would speak.
    pub fn from_messages(id: String, messages: Vec<Message>) -> Self {
        let awaits_answer = |prompt: &[Message]| {
            let speakers = prompt.iter().rev().take_while(|said| said.role != Role::Assistant);
            speakers.into_iter().any(|said| matches!(said.role, Role::User | Role::Tool))
        };
        let mut turns = Vec::new();
        let mut prompt = Vec::new();
        for message in messages {
            if message.role == Role::Assistant && awaits_answer(&prompt) {
                let prompt = std::mem::take(&mut prompt);
                turns.push(Turn { prompt, answer: Some(message), generated_tokens: None });
            } else {
                prompt.push(message);
            }
        }
        if awaits_answer(&prompt) {
            turns.push(Turn { prompt, answer: None, generated_tokens: None });
        }
        Self { id, turns }
    }

    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.turns.iter().flat_map(|turn| turn.prompt.iter().chain(&turn.answer))
    }
}

impl Turn {
    /// A recorded tool call stays in the history, because the results after it refer to it.
    pub fn recorded_tool_call(&self) -> Option<&Message> {
        self.answer.as_ref().filter(|answer| !answer.tool_calls.is_empty())
    }
}
