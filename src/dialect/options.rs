//! What is the same in every request of a run.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::adaptation::Adaptation;
use super::api::Api;
use super::cache_marks::CACHE_CONTROL;
use super::own::OwnDialect;
use crate::model::ChatTemplate;

/// The settings that every request of a run is made from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RequestOptions {
    pub api: Api,
    pub model: String,
    pub stream: bool,
    pub send_conversation_id: bool,
    /// Whether the server is to store its responses, so that a request can name one as its history.
    #[serde(default)]
    pub chains_responses: bool,
    /// The sampling settings and an engine's extensions, under their names in OpenAI's chat API.
    pub openai_fields: Map<String, Value>,
    /// Whether the lengths come from flags, and so outrank the query template's.
    pub lengths_are_given: bool,
    /// Whether a request has a seed only if a flag or its conversation gives one.
    #[serde(default)]
    pub omits_default_seed: bool,
    pub query_template: Map<String, Value>,
    pub extra_args: Map<String, Value>,
    /// The template that renders a text completion's prompt. Without one, prompts are bare text.
    pub chat_template: Option<ChatTemplate>,
    pub adaptations: Vec<Adaptation>,
    /// Whether the server is that of the API's own vendor.
    pub is_vendors_own: bool,
    /// Whether the server is an engine that offers other vendors' APIs beside OpenAI's. Such a one
    /// takes `min_tokens` in all of them, or ignores it, and checks no signature.
    pub is_lenient_engine: bool,
    /// A dialect that a user of the library supplied. It takes the place of `api`.
    #[serde(skip)]
    pub own_dialect: Option<OwnDialect>,
}

impl RequestOptions {
    /// What the flags hand to the chat template, such as `enable_thinking`.
    pub fn template_variables(&self) -> Map<String, Value> {
        let mut variables = Map::new();
        for layer in [&self.openai_fields, &self.query_template, &self.extra_args] {
            variables.extend(template_variables(layer));
        }
        variables
    }

    pub fn has_adaptation(&self, adaptation: Adaptation) -> bool {
        self.adaptations.contains(&adaptation)
    }

    /// Whether requests may say what to cache. Anthropic's models cache nothing otherwise.
    pub(super) fn may_mark_cache(&self) -> bool {
        !self.has_adaptation(Adaptation::Omit(CACHE_CONTROL.into()))
    }

    /// The number of choices, `n`, that is asked for after the adaptations and the extra arguments.
    pub fn choices(&self) -> Option<u64> {
        if let Some(count) = self.extra_args.get("n") {
            return count.as_u64();
        }
        if self.adaptations.contains(&Adaptation::Omit("n".into())) {
            return None;
        }
        self.openai_fields.get("n")?.as_u64()
    }
}

/// What the fields of a request hand to the chat template, as vLLM passes them on.
pub fn template_variables(fields: &Map<String, Value>) -> Map<String, Value> {
    let mut variables = Map::new();
    if let Some(Value::String(effort)) = fields.get("reasoning_effort") {
        variables.insert("reasoning_effort".into(), effort.as_str().into());
        variables.insert("enable_thinking".into(), (effort != "none").into());
    }
    if let Some(Value::Object(kwargs)) = fields.get("chat_template_kwargs") {
        variables.extend(kwargs.clone());
    }
    variables
}

/// All that the template gets for a conversation with these fields. The run's own variables win.
pub fn conversation_variables(
    fields: &Map<String, Value>,
    of_run: &Map<String, Value>,
) -> Map<String, Value> {
    let mut variables = template_variables(fields);
    variables.extend(of_run.clone());
    if let Some(tools) = fields.get("tools") {
        variables.insert("tools".into(), tools.clone());
    }
    variables
}
