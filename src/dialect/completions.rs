//! OpenAI's text completions, for which the client renders the history into one prompt.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::options::{RequestOptions, conversation_variables};
use super::reply::Reply;
use super::turn_request::TurnRequest;
use super::wire_format::{ApiDefinition, Fields, WireFormat};
use super::{body, openai_reply};
use crate::base::conversation::{Message, Role};
use crate::base::error::Error;
use crate::base::failure::Failure;
use crate::model::{Renderer, TemplateMessage};

pub const DEFINITION: ApiDefinition = ApiDefinition {
    endpoint_suffix: "/completions",
    key_variable: None,
    vendors_domain: None,
    renders_prompt: true,
    is_openai: true,
    natural_end: "stop",
    essential_fields: &["model", "prompt", "stream"],
    wire_format: |options| Ok(Box::new(Completions::new(options)?)),
};

struct Completions {
    /// The model's chat template. Without one, the prompt is the messages' bare text.
    renderer: Option<Renderer>,
    template_variables: Map<String, Value>,
}

impl Completions {
    fn new(options: &RequestOptions) -> Result<Self, Error> {
        let renderer = match &options.chat_template {
            Some(template) => Some(template.compile().map_err(unusable_template)?),
            None => None,
        };
        Ok(Self { renderer, template_variables: options.template_variables() })
    }

    fn prompt(&self, messages: &[Message], request: &TurnRequest) -> Result<String, String> {
        let Some(renderer) = &self.renderer else {
            return Ok(bare_text(messages));
        };
        let variables =
            conversation_variables(&request.conversation_fields(), &self.template_variables);
        let messages: Vec<TemplateMessage> =
            messages.iter().map(|message| renderer.prepare(message)).collect();
        let text = renderer.render(&messages, &variables)?;
        // The opening token would be doubled if both the template and the server added it.
        Ok(text.strip_prefix(renderer.added_by_server()).unwrap_or(&text).to_owned())
    }
}

fn unusable_template(why: String) -> Error {
    Error::usage(format!("the model's chat template cannot be used: {why}"))
        .hint("use --api chat, or --no-chat-template")
}

impl WireFormat for Completions {
    fn path(&self) -> &'static str {
        "/v1/completions"
    }

    fn history_keys(&self) -> &'static [&'static str] {
        &["prompt"]
    }

    /// Tools go to the chat template, and not into the body.
    fn supports(&self, field: &str) -> bool {
        !matches!(field, "tools" | "tool_choice" | "parallel_tool_calls")
    }

    fn translate_fields(&self, mut fields: Fields) -> Map<String, Value> {
        // In this API `logprobs` is the number of alternatives, and not a switch.
        if let Some(switch) = fields.shift_remove("logprobs") {
            let count = match fields.shift_remove("top_logprobs") {
                Some(count) => count,
                None if switch == true => 1.into(),
                None => 0.into(),
            };
            fields.insert("logprobs".into(), count);
        }
        fields
    }

    /// A template may rewrite earlier turns, so each request renders the whole history.
    fn history_json(&self, request: &TurnRequest) -> Result<Vec<Bytes>, String> {
        let json = body::list(request.history).concat();
        let messages: Vec<Message> =
            serde_json::from_slice(&json).map_err(|error| error.to_string())?;
        let prompt = self.prompt(&messages, request)?;
        Ok(vec![Value::String(prompt).to_string().into()])
    }

    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        openai_reply::decode(json, reply)
    }
}

/// Joins messages into a prompt without a chat template. An answer follows its prompt directly, as
/// it was generated, so that the cache can hold both.
pub fn bare_text(messages: &[Message]) -> String {
    let mut text = String::new();
    for message in messages {
        if !text.is_empty() && message.role != Role::Assistant {
            text += "\n\n";
        }
        text += &message.generated_text();
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::ChatTemplate;

    #[test]
    fn the_opening_token_is_not_doubled() {
        let config = json!({"bos_token": "<s>", "chat_template": "{{ bos_token }}go"});
        let renderer = ChatTemplate::find(&config, |_| true).unwrap().compile().unwrap();
        let completions = Completions { renderer: Some(renderer), template_variables: Map::new() };
        assert_eq!(completions.history_json(&TurnRequest::default()).unwrap(), [r#""go""#]);
    }
}
