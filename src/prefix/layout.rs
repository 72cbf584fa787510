//! How a server lays messages out as one prompt.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::prefixes::TemplateSource;
use super::span::stand_in;
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::base::text::name_of;
use crate::dialect::{RequestOptions, bare_text, conversation_variables};
use crate::model::{ChatTemplate, Model, Renderer, TemplateMessage};
use crate::workload::patches;

/// Servers scale a larger image down, and its header can claim any size.
const MOST_IMAGE_TOKENS: u32 = 1 << 16;

/// A layout in a form that can be saved.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayoutChoice {
    Template {
        template: Box<ChatTemplate>,
        variables: Map<String, Value>,
        /// With text completions, the server's tokenizer puts the start token in front.
        adds_start: bool,
    },
    /// This stands in for a template that is not at hand. Most differ by a few tokens a message.
    ChatMl,
    BareText,
}

pub enum Layout {
    Template { renderer: Box<Renderer>, variables: Map<String, Value>, adds_start: bool },
    ChatMl,
    BareText,
}

/// A request's messages in the form that the layout works from. Each layout has its own list.
#[derive(Default)]
pub(super) struct LaidOutMessages {
    for_template: Vec<TemplateMessage>,
    /// The places of the assistant's messages among those for the template.
    answers: Vec<usize>,
    chat_ml: Vec<String>,
    bare: Vec<Message>,
}

impl LaidOutMessages {
    pub(super) fn truncate(&mut self, num_messages: usize) {
        self.for_template.truncate(num_messages);
        self.chat_ml.truncate(num_messages);
        self.bare.truncate(num_messages);
        self.answers.truncate(self.answers.partition_point(|&place| place < num_messages));
    }

    pub(super) fn num_for_template(&self) -> usize {
        self.for_template.len()
    }

    pub(super) fn answers(&self) -> &[usize] {
        &self.answers
    }

    /// The template's messages before `end`, without those in the gap. It is only for rendering.
    pub(super) fn window(&self, end: usize, gap: Range<usize>) -> Self {
        let parts = [&self.for_template[..gap.start], &self.for_template[gap.end..end]];
        Self { for_template: parts.concat(), ..Self::default() }
    }
}

impl LayoutChoice {
    /// How the server is taken to lay out these requests. If that is a guess though the model has
    /// files, the reason is returned too.
    pub fn of(model: &Model, options: &RequestOptions) -> (Self, Option<String>) {
        let adds_start = options.api.renders_prompt();
        if adds_start && options.chat_template.is_none() {
            return (Self::BareText, None);
        }
        match model.usable_template() {
            Ok((template, _)) => {
                let variables = options.template_variables();
                (Self::Template { template: Box::new(template), variables, adds_start }, None)
            }
            Err(why) if model.tokenizer_path.is_some() => (Self::ChatMl, Some(why)),
            Err(_) => (Self::ChatMl, None),
        }
    }

    pub fn compile(&self) -> Result<Layout> {
        Ok(match self {
            Self::Template { template, variables, adds_start } => Layout::Template {
                renderer: Box::new(template.compile().map_err(Error::model)?),
                variables: variables.clone(),
                adds_start: *adds_start,
            },
            Self::ChatMl => Layout::ChatMl,
            Self::BareText => Layout::BareText,
        })
    }
}

impl Layout {
    pub(super) fn source(&self) -> TemplateSource {
        match self {
            Layout::Template { .. } => TemplateSource::Model,
            Layout::ChatMl => TemplateSource::Assumed,
            Layout::BareText => TemplateSource::None,
        }
    }

    /// Whether a prompt has its tools before its system prompt, or has none at all.
    pub fn puts_tools_first(&self) -> bool {
        let [tools, system] = self.places_of_tools_and_system();
        tools < system
    }

    pub fn shows_tools(&self) -> bool {
        let [tools, _] = self.places_of_tools_and_system();
        tools.is_some()
    }

    /// Whether an answer keeps its reasoning once another question follows.
    pub fn keeps_reasoning(&self) -> bool {
        let reasoning = "some reasoning";
        let mut answer = Message::new(Role::Assistant, "answer");
        answer.reasoning_content = Some(reasoning.into());
        let question = Message::new(Role::User, "question");
        let mut messages = LaidOutMessages::default();
        for message in [question.clone(), answer, question] {
            self.add(&mut messages, message, 1);
        }
        self.render(&messages, &Map::new()).is_some_and(|text| text.contains(reasoning))
    }

    fn places_of_tools_and_system(&self) -> [Option<usize>; 2] {
        let [tool, system] = ["some_tool", "some instructions"];
        let mut messages = LaidOutMessages::default();
        self.add(&mut messages, Message::new(Role::System, system), 1);
        self.add(&mut messages, Message::new(Role::User, "question"), 1);
        let function = json!({"name": tool, "description": "", "parameters": {"properties": {}}});
        let mut fields = Map::new();
        fields.insert("tools".into(), json!([{"type": "function", "function": function}]));
        let text = self.render(&messages, &fields).unwrap_or_default();
        [text.find(tool), text.find(system)]
    }

    pub(super) fn add(
        &self,
        messages: &mut LaidOutMessages,
        mut message: Message,
        patch_size: usize,
    ) {
        for part in message.content.as_array_mut().into_iter().flatten() {
            if !part["text"].is_string() {
                *part = json!({"type": "text", "text": image_stand_in(part, patch_size)});
            }
        }
        match self {
            Layout::Template { renderer, .. } => {
                if message.role == Role::Assistant {
                    messages.answers.push(messages.for_template.len());
                }
                messages.for_template.push(renderer.prepare(&message));
            }
            Layout::ChatMl => {
                let calls: String = message.tool_calls.iter().map(Value::to_string).collect();
                let reasoning = message.reasoning_content.as_deref().unwrap_or("");
                let content = [reasoning, &message.text(), &calls].concat();
                messages.chat_ml.push(chat_ml(message.role, &content));
            }
            Layout::BareText => messages.bare.push(message),
        }
    }

    /// `fields` are the conversation's own. Returns None if the template refuses the messages.
    pub(super) fn render(
        &self,
        messages: &LaidOutMessages,
        fields: &Map<String, Value>,
    ) -> Option<String> {
        match self {
            Layout::Template { renderer, variables, adds_start } => {
                let variables = conversation_variables(fields, variables);
                let mut text = renderer.render(&messages.for_template, &variables).ok()?;
                if *adds_start && !text.starts_with(renderer.added_by_server()) {
                    text.insert_str(0, renderer.added_by_server());
                }
                Some(text)
            }
            Layout::ChatMl => {
                let tools = match fields.get("tools") {
                    Some(tools) => chat_ml(Role::System, &tools.to_string()),
                    None => String::new(),
                };
                Some(tools + &messages.chat_ml.concat() + &chat_ml_opening(Role::Assistant))
            }
            Layout::BareText => Some(bare_text(&messages.bare)),
        }
    }
}

/// An image becomes a stand-in, which is equal for equal images.
fn image_stand_in(part: &Value, patch_size: usize) -> String {
    let tokens = patches(part, patch_size).unwrap_or(1).min(MOST_IMAGE_TOKENS);
    stand_in(xxh3_64(part.to_string().as_bytes()), 0..tokens)
}

fn chat_ml(role: Role, content: &str) -> String {
    format!("{}{content}{}\n", chat_ml_opening(role), stand_in(1, 0..1))
}

/// The empty stand-in keeps the line break from merging with the content.
fn chat_ml_opening(role: Role) -> String {
    format!("{}{}\n{}", stand_in(0, 0..1), name_of(&role), stand_in(0, 0..0))
}
