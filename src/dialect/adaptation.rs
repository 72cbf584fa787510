//! The changes to requests that the probe can find a server to need.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::conversation::{Message, short_call_id};

/// This stands for the reasoning of a tool call that was recorded without any.
const PLACEHOLDER_REASONING: &str = "I will call a tool.";
/// Gemini takes this in place of a signature, for a call that it did not make itself.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

/// A change to every request, for a server that refuses the request otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adaptation {
    /// Leaves out the field of this name.
    Omit(String),
    /// Sends `max_tokens` under the name `max_completion_tokens`.
    UseMaxCompletionTokens,
    /// Sends `tool_choice: "none"` with the tools, for a server that has no parser of tool calls.
    ChooseNoTool,
    /// Sends reasoning with each tool call of the history, as DeepSeek demands.
    ReasonBeforeCalls,
    /// Sends a signature with each tool call of the history, as Gemini demands.
    SignCalls,
    /// Gives each tool call an id of nine letters or digits, as Mistral demands.
    ShortenCallIds,
    /// Sends to DashScope's path for multimodal models.
    UseMultimodalPath,
    /// Leaves out the reasoning of each message of the history.
    DropReasoning,
}

impl Adaptation {
    /// The field that the server objects to, if the adaptation is about one.
    pub fn field(&self) -> Option<&str> {
        match self {
            Adaptation::Omit(field) => Some(field),
            Adaptation::UseMaxCompletionTokens => Some("max_tokens"),
            _ => None,
        }
    }

    /// Whether a server's error points to this adaptation.
    pub fn is_named_in(&self, error: &str) -> bool {
        let phrases: &[&str] = match self {
            Adaptation::Omit(_) | Adaptation::UseMaxCompletionTokens => {
                let mut words = error.split(|c: char| !c.is_alphanumeric() && c != '_');
                return words.any(|word| Some(word) == self.field());
            }
            Adaptation::ChooseNoTool => &["tool choice", "tool_choice"],
            Adaptation::ReasonBeforeCalls | Adaptation::DropReasoning => &["reasoning_content"],
            Adaptation::SignCalls => &["thought_signature"],
            Adaptation::ShortenCallIds => &["call id"],
            Adaptation::UseMultimodalPath => &["url error"],
        };
        phrases.iter().any(|phrase| error.to_lowercase().contains(phrase))
    }

    /// Changes a message of the history, if the adaptation is about messages.
    pub(super) fn apply_to(&self, message: &mut Message) {
        if *self == Adaptation::ReasonBeforeCalls && !message.tool_calls.is_empty() {
            message.reasoning_content.get_or_insert(PLACEHOLDER_REASONING.into());
        }
        if *self == Adaptation::DropReasoning {
            message.reasoning_content = None;
        }
        if *self == Adaptation::ShortenCallIds {
            message.tool_call_id = message.tool_call_id.as_deref().map(short_call_id);
        }
        for call in message.tool_calls.iter_mut().filter(|call| call.is_object()) {
            if *self == Adaptation::SignCalls && call["extra_content"].is_null() {
                call["extra_content"] =
                    json!({"google": {"thought_signature": PLACEHOLDER_SIGNATURE}});
            }
            if *self == Adaptation::ShortenCallIds
                && let Some(id) = call["id"].as_str()
            {
                call["id"] = short_call_id(id).into();
            }
        }
    }
}
