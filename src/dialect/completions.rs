//! OpenAI text completions, with the history rendered into one prompt.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::{Dialect, Event, Fields, Reply, TurnRequest, body, chat};
use crate::base::conversation::{Message, Role};
use crate::base::failure::Failure;
use crate::model::Renderer;

/// A renderer with the run's variables for it. Without one, the prompt is the messages' bare text.
pub struct Completions(pub Option<Renderer>, pub Map<String, Value>);

impl Dialect for Completions {
    fn path(&self) -> &'static str {
        "/v1/completions"
    }

    fn history_place(&self) -> &'static [&'static str] {
        &["prompt"]
    }

    /// Tools go to the template.
    fn takes(&self, field: &str) -> bool {
        !["tools", "tool_choice", "parallel_tool_calls"].contains(&field)
    }

    fn arrange(&self, mut fields: Fields) -> Map<String, Value> {
        // Here `logprobs` is the number of alternatives, and not a switch.
        if let Some(switch) = fields.shift_remove("logprobs") {
            let count = fields.shift_remove("top_logprobs");
            fields.insert("logprobs".into(), count.unwrap_or(u8::from(switch == true).into()));
        }
        fields
    }

    /// A template may rewrite earlier turns, so each request renders the whole history.
    fn history(&self, ask: &TurnRequest) -> Result<Vec<Bytes>, String> {
        let json = body::list(ask.history).concat();
        let messages: Vec<Message> =
            serde_json::from_slice(&json).map_err(|error| error.to_string())?;
        let prompt = match &self.0 {
            Some(renderer) => {
                let mut variables = self.1.clone();
                variables.extend(ask.own_fields().shift_remove_entry("tools"));
                let text = renderer
                    .render(&Vec::from_iter(messages.iter().map(Into::into)), &variables)?;
                text.strip_prefix(renderer.added_by_server()).unwrap_or(&text).to_owned()
            }
            None => bare_text(&messages),
        };
        Ok(vec![Value::String(prompt).to_string().into()])
    }

    fn decode_event(&self, event: Event, reply: &mut Reply) -> Result<(), Failure> {
        chat::decode(event.data, reply)
    }

    fn decode_whole(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        chat::decode(json, reply)
    }
}

/// An answer follows its prompt directly, as it was generated, so that the cache can hold both.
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
        let renderer = ChatTemplate::find(&config, None, |_| true).unwrap().compile().unwrap();
        let completions = Completions(Some(renderer), Map::new());
        assert_eq!(completions.history(&TurnRequest::default()).unwrap(), [r#""go""#]);
    }
}
