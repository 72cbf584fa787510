//! Alibaba Cloud's native DashScope API.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::chat::Choice;
use super::{Dialect, Event, Fields, Reply, json};
use crate::base::failure::Failure;

pub struct DashScope;

#[derive(Deserialize)]
struct Generation<'a> {
    #[serde(borrow)]
    output: Option<Output<'a>>,
    usage: Option<Value>,
    code: Option<Value>,
}

#[derive(Deserialize)]
struct Output<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    /// Where a model that ignores `result_format` puts its answer.
    #[serde(borrow)]
    text: Option<json::Text<'a>>,
    #[serde(borrow)]
    finish_reason: Option<json::Text<'a>>,
}

impl Dialect for DashScope {
    fn path(&self) -> &'static str {
        "/api/v1/services/aigc/text-generation/generation"
    }

    fn headers(&self, api_key: Option<&str>, stream: bool) -> Vec<(&'static str, String)> {
        super::bearer(api_key).chain(stream.then(|| ("x-dashscope-sse", "enable".into()))).collect()
    }

    fn history_place(&self) -> &'static [&'static str] {
        &["input", "messages"]
    }

    fn takes(&self, field: &str) -> bool {
        !["min_tokens", "stream_options"].contains(&field)
    }

    fn arrange(&self, mut fields: Fields) -> Map<String, Value> {
        let model = fields.shift_remove("model");
        fields.insert("result_format".into(), json!("message"));
        if fields.shift_remove("stream") == Some(json!(true)) {
            // Without this, each event repeats all the text before it.
            fields.insert("incremental_output".into(), json!(true));
        }
        Map::from_iter([("model".into(), json!(model)), ("parameters".into(), fields.into())])
    }

    fn decode_event(&self, event: Event, reply: &mut Reply) -> Result<(), Failure> {
        self.decode_whole(event.data, reply)
    }

    fn decode_whole(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        let generation: Generation = json::parse(json)?;
        if let Some(usage) = &generation.usage {
            reply.usage.update(usage);
        }
        match generation.output {
            None if json::is_error(&generation.code) => Err(json::stream_error(json)),
            None => Ok(()),
            Some(Output { choices: Some(choices), .. }) => {
                choices.iter().try_for_each(|choice| choice.add_to(reply))
            }
            Some(Output { text, finish_reason, .. }) => {
                Choice::plain(text, finish_reason).add_to(reply)
            }
        }
    }
}
