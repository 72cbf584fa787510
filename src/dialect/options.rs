//! What a request is made from.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::OwnDialect;
use crate::model::ChatTemplate;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    clap::ValueEnum,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    Chat,
    Completions,
    Dashscope,
    Anthropic,
}

/// What is the same in every request of a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestOptions {
    pub api: Api,
    pub model: String,
    pub stream: bool,
    pub send_conversation_id: bool,
    pub keep_reasoning: bool,
    /// The sampling flags that were given, under their names in OpenAI's chat API.
    pub sampling: Map<String, Value>,
    /// Whether the lengths come from flags, and so outrank the query template's.
    pub lengths_are_given: bool,
    pub query_template: Map<String, Value>,
    pub extra_args: Map<String, Value>,
    /// For text completions. Without one, prompts are bare text.
    pub chat_template: Option<ChatTemplate>,
    pub adaptations: Vec<Adaptation>,
    /// In place of `api`.
    #[serde(skip)]
    pub own_dialect: Option<OwnDialect>,
}

impl RequestOptions {
    /// What the flags hand to the chat template, such as `enable_thinking`.
    pub fn template_variables(&self) -> Map<String, Value> {
        let layers = [&self.query_template, &self.extra_args].into_iter();
        layers
            .filter_map(|layer| layer.get("chat_template_kwargs")?.as_object().cloned())
            .flatten()
            .collect()
    }

    /// As asked of the server in the end.
    pub fn choices(&self) -> Option<u64> {
        let is_sent = !self.adaptations.contains(&Adaptation::Omit("n".into()));
        self.extra_args.get("n").or(self.sampling.get("n").filter(|_| is_sent))?.as_u64()
    }
}

/// A change to every request, for a server that refuses it otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adaptation {
    Omit(String),
    UseMaxCompletionTokens,
}

impl Adaptation {
    /// The field that the server objects to.
    pub fn field(&self) -> &str {
        match self {
            Adaptation::Omit(field) => field,
            Adaptation::UseMaxCompletionTokens => "max_tokens",
        }
    }
}

/// Bounds on an answer's tokens. An absent one is not sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lengths {
    pub min: Option<u32>,
    pub max: Option<u32>,
}

/// What differs from one request to the next.
#[derive(Default)]
pub struct TurnRequest<'a> {
    pub conversation_id: &'a str,
    /// The conversation's own fields: a JSON object, or nothing.
    pub fields: &'a [u8],
    pub history: &'a [Bytes],
    /// The latest message's text, if the query template needs it.
    pub question: &'a str,
    pub lengths: Lengths,
}

impl TurnRequest<'_> {
    pub(super) fn own_fields(&self) -> Map<String, Value> {
        serde_json::from_slice(self.fields).unwrap_or_default()
    }
}
