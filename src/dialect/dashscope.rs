//! Alibaba Cloud's native DashScope API.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::adaptation::Adaptation;
use super::body;
use super::json::{self, RawText};
use super::openai_reply::CompletionChoice;
use super::reply::Reply;
use super::wire_format::{ApiDefinition, Fields, WireFormat, bearer_headers};
use crate::base::conversation::Message;
use crate::base::failure::Failure;

pub const DEFINITION: ApiDefinition = ApiDefinition {
    endpoint_suffix: "/services/aigc/text-generation/generation",
    key_variable: Some("DASHSCOPE_API_KEY"),
    vendors_domain: Some("aliyuncs.com"),
    renders_prompt: false,
    is_openai: false,
    natural_end: "stop",
    essential_fields: &["model", "input", "parameters", "result_format", "incremental_output"],
    wire_format: |options| {
        Ok(Box::new(DashScope {
            is_multimodal: options.has_adaptation(Adaptation::UseMultimodalPath),
        }))
    },
};

struct DashScope {
    /// Multimodal models have a path of their own, and take even plain text as a list of parts.
    is_multimodal: bool,
}

impl WireFormat for DashScope {
    fn path(&self) -> &'static str {
        if self.is_multimodal {
            "/api/v1/services/aigc/multimodal-generation/generation"
        } else {
            "/api/v1/services/aigc/text-generation/generation"
        }
    }

    fn own_adaptations(&self) -> &'static [Adaptation] {
        &[Adaptation::UseMultimodalPath]
    }

    fn encode(&self, messages: &[Message]) -> Bytes {
        if !self.is_multimodal {
            return body::list_items(messages);
        }
        let with_parts = |message: &Message| Message { content: parts(message), ..message.clone() };
        body::list_items(messages.iter().map(with_parts))
    }

    fn headers(&self, api_key: Option<&str>, stream: bool) -> Vec<(&'static str, String)> {
        let mut headers = bearer_headers(api_key);
        if stream {
            headers.push(("x-dashscope-sse", "enable".into()));
        }
        headers
    }

    fn history_keys(&self) -> &'static [&'static str] {
        &["input", "messages"]
    }

    fn supports(&self, field: &str) -> bool {
        !matches!(field, "min_tokens" | "stream_options")
    }

    fn translate_fields(&self, mut fields: Fields) -> Map<String, Value> {
        let model = fields.shift_remove("model").unwrap_or(Value::Null);
        fields.insert("result_format".into(), json!("message"));
        let stream = fields.shift_remove("stream");
        if stream == Some(json!(true)) {
            // Without this field, each event repeats all the text before it.
            fields.insert("incremental_output".into(), json!(true));
        }
        let mut body = Map::new();
        body.insert("model".into(), model);
        body.insert("parameters".into(), fields.into());
        body
    }

    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        let generation: Generation = json::parse(json)?;
        if let Some(usage) = &generation.usage {
            reply.usage.update(usage);
        }
        match generation.output {
            Some(output) => output.add_to(reply),
            None if json::is_error(&generation.code) => Err(json::stream_error(json)),
            None => Ok(()),
        }
    }
}

/// A message's content as the multimodal path takes it.
fn parts(message: &Message) -> Value {
    let Value::Array(parts) = &message.content else { return json!([{"text": message.text()}]) };
    let translate = |part: &Value| match (part.get("text"), part["image_url"].get("url")) {
        (Some(text), _) => json!({"text": text}),
        (None, Some(url)) => json!({"image": url}),
        (None, None) => part.clone(),
    };
    parts.iter().map(translate).collect()
}

/// An event or a whole reply.
#[derive(Deserialize)]
struct Generation<'a> {
    #[serde(borrow)]
    output: Option<GenerationOutput<'a>>,
    usage: Option<Value>,
    /// An error's code.
    code: Option<Value>,
}

#[derive(Deserialize)]
struct GenerationOutput<'a> {
    #[serde(borrow)]
    choices: Option<Vec<CompletionChoice<'a>>>,
    /// The answer of a model that ignores `result_format`.
    #[serde(borrow)]
    text: Option<RawText<'a>>,
    #[serde(borrow)]
    finish_reason: Option<RawText<'a>>,
}

impl GenerationOutput<'_> {
    fn add_to(self, reply: &mut Reply) -> Result<(), Failure> {
        let Some(choices) = &self.choices else {
            return CompletionChoice::from_text(self.text, self.finish_reason).add_to(reply);
        };
        for choice in choices {
            choice.add_to(reply)?;
        }
        Ok(())
    }
}
