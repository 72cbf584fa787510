//! How a server lays messages out as one prompt.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::span::stand_in;
use crate::base::conversation::{Message, Role};
use crate::dialect::bare_text;
use crate::model::{Renderer, TemplateMessage};
use crate::workload::patches;

/// Servers scale a larger image down, and its header can claim any size.
const MOST_IMAGE_TOKENS: u32 = 1 << 16;

pub enum Layout {
    Template {
        renderer: Box<Renderer>,
        variables: Map<String, Value>,
        /// For text completions, where the server's tokenizer sees to the start token.
        adds_start: bool,
    },
    /// For a model whose template is not at hand. Most differ from it by a few tokens a message.
    ChatMl,
    BareText,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TemplateSource {
    Model,
    Assumed,
    #[default]
    None,
}

/// A conversation's messages so far, in the form that the layout works from.
#[derive(Default)]
pub(super) struct History {
    for_template: Vec<TemplateMessage>,
    text: String,
    bare: Vec<Message>,
}

impl Layout {
    pub(super) fn source(&self) -> TemplateSource {
        match self {
            Layout::Template { .. } => TemplateSource::Model,
            Layout::ChatMl => TemplateSource::Assumed,
            Layout::BareText => TemplateSource::None,
        }
    }

    pub(super) fn add(&self, history: &mut History, mut message: Message, patch_size: usize) {
        if let Value::Array(parts) = &message.content {
            let text = |part: &Value| match part["text"].as_str() {
                Some(text) => text.to_owned(),
                None => stand_in(
                    xxh3_64(part.to_string().as_bytes()),
                    0..patches(part, patch_size).unwrap_or(1).min(MOST_IMAGE_TOKENS),
                ),
            };
            message.content = parts.iter().map(text).collect::<String>().into();
        }
        match self {
            Layout::Template { .. } => history.for_template.push((&message).into()),
            Layout::ChatMl => {
                let calls: String = message.tool_calls.iter().map(Value::to_string).collect();
                let reasoning = message.reasoning_content.as_deref().unwrap_or("");
                history.text +=
                    &chat_ml(message.role, &[reasoning, &message.text(), &calls].concat());
            }
            Layout::BareText => history.bare.push(message),
        }
    }

    /// None if the template refuses the messages.
    pub(super) fn render(&self, history: &History, tools: Option<&Value>) -> Option<String> {
        match self {
            Layout::Template { renderer, variables, adds_start } => {
                let mut variables = variables.clone();
                variables.extend(tools.map(|tools| ("tools".to_owned(), tools.clone())));
                let mut text = renderer.render(&history.for_template, &variables).ok()?;
                if *adds_start && !text.starts_with(renderer.added_by_server()) {
                    text.insert_str(0, renderer.added_by_server());
                }
                Some(text)
            }
            Layout::ChatMl => {
                let tools =
                    tools.map_or(String::new(), |tools| chat_ml(Role::System, &tools.to_string()));
                Some(tools + &history.text + &chat_ml_opening(Role::Assistant))
            }
            Layout::BareText => Some(bare_text(&history.bare)),
        }
    }
}

fn chat_ml(role: Role, content: &str) -> String {
    format!("{}{content}{}\n", chat_ml_opening(role), stand_in(1, 0..1))
}

/// The empty stand-in keeps the line break from merging with the content.
fn chat_ml_opening(role: Role) -> String {
    format!("{}{}\n{}", stand_in(0, 0..1), json!(role).as_str().unwrap_or(""), stand_in(0, 0..0))
}
