//! A conversation, as every input format delivers it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use xxhash_rust::xxh3::xxh3_64;

use super::error::{Error, Result};
use super::logged_prompt::LoggedPrompt;
use super::text::grouped;
use super::traced_prompt::{MOST_TOKENS, TracedMessage, TracedPrompt};
use super::tree::{Join, SubAgent};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub turns: Vec<Turn>,
    /// The conversation's own request fields, such as `tools`, under their names in OpenAI's chat API.
    pub fields: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<SubAgent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joins: Vec<Join>,
}

/// One request: the messages that it adds to the history, and the answer to them. What only traces
/// and logs have is boxed, since a run may hold millions of turns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub prompt: Vec<Message>,
    /// A trace's messages, which follow `prompt`. They hold the answers too.
    pub traced_prompt: Option<Box<TracedPrompt>>,
    /// A log's messages, in place of `prompt`. They hold the answers too, so no live one is sent.
    #[serde(default)]
    pub logged_prompt: Option<Box<LoggedPrompt>>,
    pub answer: Option<Message>,
    /// The recorded answer's length with its reasoning, once it is known.
    pub answer_tokens: Option<u32>,
    /// The limit that this one request puts on its answer.
    #[serde(default)]
    pub max_tokens: Option<u32>,
    /// The length that the answer was generated at, where tokenizing it again gives another.
    pub generated_tokens: Option<u32>,
    /// The recorded wait after the previous answer. A conversation's first turn has its start.
    pub delay: Option<Duration>,
    /// How long the recorded answer took.
    #[serde(default)]
    pub recorded_latency: Option<Duration>,
    /// The turn lies before the place where a user started, so its recorded answer is in the history.
    #[serde(skip)]
    pub is_before_entry: bool,
    /// The request leaves out this many of the conversation's oldest turns, to fit a context. It is
    /// never fewer than the request before it left out.
    #[serde(default)]
    pub dropped_turns: usize,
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

/// It serialises as a message of the OpenAI chat API.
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
    /// Anthropic takes reasoning back only in the signed blocks that it came in.
    #[serde(skip)]
    pub thinking_blocks: Vec<ThinkingBlock>,
    /// The content's tokens, once someone has counted them.
    #[serde(skip)]
    pub tokens: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThinkingBlock {
    /// The bytes of the answer's text that came before the block.
    pub text_before: usize,
    pub text: String,
    pub signature: String,
    /// A redacted block has this data in place of a text and a signature.
    pub redacted: Option<String>,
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
            thinking_blocks: Vec::new(),
            tokens: None,
        }
    }

    pub fn is_instruction(&self) -> bool {
        matches!(self.role, Role::System | Role::Developer)
    }

    /// The content without images or other parts that are not text.
    pub fn text(&self) -> Cow<'_, str> {
        match &self.content {
            Value::String(text) => Cow::Borrowed(text),
            Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
            _ => Cow::Borrowed(""),
        }
    }

    /// The parts of the content that are not text, such as images.
    pub fn media(&self) -> impl Iterator<Item = &Value> {
        self.content.as_array().into_iter().flatten().filter(|part| !part["text"].is_string())
    }

    pub fn has_media(&self) -> bool {
        self.media().next().is_some()
    }

    /// The text, and the names and arguments of the tools that it calls.
    pub fn generated_text(&self) -> Cow<'_, str> {
        let mut text = self.text();
        for call in &self.tool_calls {
            for key in ["name", "arguments"] {
                text.to_mut().push_str(call["function"][key].as_str().unwrap_or(""));
            }
        }
        text
    }
}

impl Conversation {
    pub fn from_messages(id: String, messages: Vec<Message>) -> Self {
        let points = request_points(&messages);
        Self::cut(id, messages, &points)
    }

    /// Makes a request after each of these counts of messages. If the assistant speaks next, that
    /// message is the request's recorded answer.
    pub fn cut(id: String, messages: Vec<Message>, points: &[usize]) -> Self {
        let mut messages = messages.into_iter().enumerate().peekable();
        let mut turns = Vec::with_capacity(points.len());
        for &point in points {
            // A vector would grow to four messages at once, and most prompts have one.
            let mut turn = Turn { prompt: Vec::with_capacity(1), ..Turn::default() };
            while let Some((_, message)) = messages.next_if(|(index, _)| *index < point) {
                turn.prompt.push(message);
            }
            if let Some((_, answer)) = messages.next_if(|(_, next)| next.role == Role::Assistant) {
                turn.answer_tokens = answer.tokens;
                turn.answer = Some(answer);
            }
            turns.push(turn);
        }
        Self { id, turns, ..Self::default() }
    }

    pub fn is_traced(&self) -> bool {
        self.turns.iter().any(|turn| turn.traced_prompt.is_some())
    }

    /// When the conversation began, if it is from a trace or a log that has times.
    pub fn start(&self) -> Option<Duration> {
        self.turns.first()?.delay
    }

    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.turns.iter().flat_map(|turn| turn.new_messages().chain(&turn.answer))
    }

    pub fn messages_mut(&mut self) -> impl Iterator<Item = &mut Message> {
        self.turns.iter_mut().flat_map(|turn| {
            let groups = turn.logged_prompt.iter_mut().flat_map(|logged| &mut logged.added);
            turn.prompt.iter_mut().chain(groups.flat_map(Arc::make_mut)).chain(&mut turn.answer)
        })
    }
}

/// Makes an id for a tool call that every server takes. Mistral demands nine letters or digits.
pub fn short_call_id(name: &str) -> String {
    format!("{:09x}", xxh3_64(name.as_bytes()) >> 28)
}

/// The counts of messages after which the assistant would speak.
pub fn request_points(messages: &[Message]) -> Vec<usize> {
    let mut points = Vec::new();
    let mut awaits_answer = false;
    for (index, message) in messages.iter().enumerate() {
        match message.role {
            Role::Assistant if awaits_answer => {
                points.push(index);
                awaits_answer = false;
            }
            Role::User | Role::Tool => awaits_answer = true,
            _ => {}
        }
    }
    if awaits_answer {
        points.push(messages.len());
    }
    points
}

impl Turn {
    pub fn traced(
        traced_prompt: TracedPrompt,
        answer_tokens: u32,
        delay: Option<Duration>,
    ) -> Result<Self> {
        if answer_tokens > MOST_TOKENS {
            return Err(Error::input(format!(
                "an answer may have up to {} tokens, and this has {}",
                grouped(MOST_TOKENS.into()),
                grouped(answer_tokens.into())
            ))
            .hint("mend the record, or remove it"));
        }
        Ok(Self {
            delay,
            traced_prompt: Some(Box::new(traced_prompt)),
            answer_tokens: Some(answer_tokens),
            ..Self::default()
        })
    }

    /// All that the model had to generate for the recorded answer.
    pub fn answer_text(&self) -> Option<Cow<'_, str>> {
        let answer = self.answer.as_ref()?;
        Some(Cow::from(answer.reasoning_content.as_deref().unwrap_or("")) + answer.generated_text())
    }

    /// The traced message that stands for the answer to the turn before, if there is one.
    pub fn traced_answer(&self) -> Option<&TracedMessage> {
        self.traced_prompt.as_ref()?.added.first().filter(|first| first.is_answer)
    }

    /// A recorded tool call stays in the history, because the results after it refer to it.
    pub fn recorded_tool_call(&self) -> Option<&Message> {
        self.answer.as_ref().filter(|answer| !answer.tool_calls.is_empty())
    }
}
