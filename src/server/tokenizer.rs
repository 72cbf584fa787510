//! Asks a server for the tokens that it makes of a request.

use serde_json::{Map, Value, json};

use super::engines::TokenizeMethod;
use super::info::ServerInfo;
use super::pages::PageClient;
use crate::dialect::template_variables;

/// The fields of a request that bear on its prompt. Servers refuse some of the others here.
const PROMPT_FIELDS: [&str; 10] = [
    "model",
    "prompt",
    "messages",
    "tools",
    "tool_choice",
    "documents",
    "chat_template",
    "reasoning_effort",
    "add_generation_prompt",
    "continue_final_message",
];

pub struct ServerTokenizer {
    pages: PageClient,
    method: TokenizeMethod,
    model: String,
}

impl ServerTokenizer {
    /// Returns None unless the engine is known to give its tokens.
    pub fn new(pages: PageClient, server: &ServerInfo, model: &str) -> Option<Self> {
        Some(Self { pages, method: server.engine_spec().tokenize?, model: model.to_owned() })
    }

    /// The tokens of the prompt in the body of a chat or text completion.
    pub fn prompt(&self, body: &Map<String, Value>) -> Option<Vec<u32>> {
        let mut question = body.clone();
        question.retain(|name, _| PROMPT_FIELDS.contains(&name.as_str()));
        question.insert("model".into(), self.model.as_str().into());
        if body.contains_key("messages") {
            question.insert("chat_template_kwargs".into(), template_variables(body).into());
        }
        let question = Value::from(question);
        match self.method {
            TokenizeMethod::Tokenize => self.tokenize(&question),
            TokenizeMethod::ApplyTemplate => {
                let rendered = match body.get("prompt") {
                    Some(_) => question,
                    None => self.pages.post_json("/apply-template", &question)?,
                };
                self.tokenize(&json!({"content": rendered["prompt"], "add_special": true}))
            }
        }
    }

    /// The tokens of a text as it stands, with none added.
    pub fn text(&self, text: &str) -> Option<Vec<u32>> {
        self.tokenize(&match self.method {
            TokenizeMethod::Tokenize => {
                json!({"model": self.model, "prompt": text, "add_special_tokens": false})
            }
            TokenizeMethod::ApplyTemplate => json!({"content": text}),
        })
    }

    fn tokenize(&self, question: &Value) -> Option<Vec<u32>> {
        let mut reply = self.pages.post_json("/tokenize", question)?;
        serde_json::from_value(reply.get_mut("tokens")?.take()).ok()
    }
}
