//! Alibaba Cloud's native DashScope API.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::json::{self, RawText};
use super::openai_reply::CompletionChoice;
use super::reply::Reply;
use super::wire_format::{ApiDefinition, Fields, WireFormat, bearer_headers};
use crate::base::failure::Failure;

pub const DEFINITION: ApiDefinition = ApiDefinition {
    endpoint_suffix: "/services/aigc/text-generation/generation",
    key_variable: Some("DASHSCOPE_API_KEY"),
    vendors_domain: Some("aliyuncs.com"),
    renders_prompt: false,
    is_openai: false,
    natural_end: "stop",
    essential_fields: &["model", "input", "parameters", "result_format", "incremental_output"],
    wire_format: |_| Ok(Box::new(DashScope)),
};

struct DashScope;

impl WireFormat for DashScope {
    fn path(&self) -> &'static str {
        "/api/v1/services/aigc/text-generation/generation"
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
