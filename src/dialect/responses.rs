//! OpenAI's Responses API.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::body;
use super::json::{self, RawText};
use super::options::RequestOptions;
use super::reply::{OutputKind, Reply};
use super::wire_format::{ApiDefinition, Fields, WireFormat};
use crate::base::conversation::{Message, Role};
use crate::base::failure::Failure;

pub const DEFINITION: ApiDefinition = ApiDefinition {
    endpoint_suffix: "/responses",
    key_variable: Some("OPENAI_API_KEY"),
    vendors_domain: Some("openai.com"),
    renders_prompt: false,
    is_openai: false,
    natural_end: "completed",
    essential_fields: &["model", "input", "instructions", "stream", PREVIOUS_RESPONSE_ID],
    wire_format: |options| Ok(Box::new(Responses::new(options))),
};

pub const MAX_OUTPUT_TOKENS: &str = "max_output_tokens";
pub const PREVIOUS_RESPONSE_ID: &str = "previous_response_id";

const SUPPORTED_FIELDS: [&str; 12] = [
    "model",
    "stream",
    "instructions",
    "max_tokens",
    "temperature",
    "top_p",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "reasoning_effort",
    "response_format",
    "ignore_eos",
];
/// Engines take these too, and OpenAI refuses them.
const ENGINE_FIELDS: [&str; 4] = ["min_tokens", "seed", "top_k", "chat_template_kwargs"];
/// OpenAI refuses a lower limit on an answer.
const VENDORS_LEAST_LIMIT: u64 = 16;

struct Responses {
    is_vendors_own: bool,
    is_lenient_engine: bool,
    is_chained: bool,
}

impl Responses {
    fn new(options: &RequestOptions) -> Self {
        Self {
            is_vendors_own: options.is_vendors_own,
            is_lenient_engine: options.is_lenient_engine,
            is_chained: options.chains_responses,
        }
    }

    /// A message's reasoning, its text and each of its calls are items of their own.
    fn items(&self, message: &Message) -> Vec<Value> {
        if message.role == Role::Tool {
            return vec![json!({
                "type": "function_call_output",
                "call_id": message.tool_call_id,
                "output": message.text(),
            })];
        }
        let mut items = Vec::new();
        // OpenAI takes back only reasoning that it has stored or encrypted itself.
        if let Some(text) = &message.reasoning_content
            && self.is_lenient_engine
        {
            let content = json!([{"type": "reasoning_text", "text": text}]);
            items.push(
                json!({"type": "reasoning", "id": "rs_0", "summary": [], "content": content}),
            );
        }
        let content = match &message.content {
            Value::Array(parts) if message.role != Role::Assistant => {
                parts.iter().map(input_part).collect()
            }
            _ => Value::from(message.text()),
        };
        if content != "" || message.tool_calls.is_empty() {
            items.push(json!({"role": message.role, "content": content}));
        }
        for call in &message.tool_calls {
            items.push(json!({
                "type": "function_call",
                "call_id": call["id"],
                "name": call["function"]["name"],
                "arguments": call["function"]["arguments"],
            }));
        }
        items
    }
}

impl WireFormat for Responses {
    fn path(&self) -> &'static str {
        "/v1/responses"
    }

    fn history_keys(&self) -> &'static [&'static str] {
        &["input"]
    }

    fn supports(&self, field: &str) -> bool {
        SUPPORTED_FIELDS.contains(&field)
            || (ENGINE_FIELDS.contains(&field) && !self.is_vendors_own)
    }

    fn translate_fields(&self, mut fields: Fields) -> Map<String, Value> {
        let least = fields.shift_remove("min_tokens").and_then(|tokens| tokens.as_u64());
        if let Some(limit) = fields.shift_remove("max_tokens").and_then(|tokens| tokens.as_u64()) {
            // No engine takes a least length here, but one that never stops reaches its limit.
            if self.is_lenient_engine && least >= Some(limit) {
                fields.insert("ignore_eos".into(), true.into());
            }
            let limit = if self.is_vendors_own { limit.max(VENDORS_LEAST_LIMIT) } else { limit };
            fields.insert(MAX_OUTPUT_TOKENS.into(), limit.into());
        }
        if let Some(Value::Array(tools)) = fields.get_mut("tools") {
            for tool in tools {
                *tool = flattened(tool, "function");
            }
        }
        if let Some(choice) = fields.get_mut("tool_choice") {
            *choice = flattened(choice, "function");
        }
        if let Some(format) = fields.shift_remove("response_format") {
            fields.insert("text".into(), json!({"format": flattened(&format, "json_schema")}));
        }
        if let Some(effort) = fields.shift_remove("reasoning_effort") {
            fields.insert("reasoning".into(), json!({"effort": effort}));
        }
        fields.insert("store".into(), self.is_chained.into());
        fields
    }

    /// A chain does not carry a system prompt on, so it goes with every request as a field.
    fn instructions_field(&self) -> Option<&'static str> {
        Some("instructions")
    }

    fn encode(&self, messages: &[Message]) -> Bytes {
        body::list_items(messages.iter().flat_map(|message| self.items(message)))
    }

    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        let event: ResponseEvent = json::parse(json)?;
        let kind = RawText::bytes(&event.kind);
        if kind == b"error" || json::is_error(&event.error) {
            return Err(json::stream_error(json));
        }
        if let Some(output) = kind_of_delta(kind) {
            reply.add_text(0, output, RawText::bytes(&event.delta));
            reply.update_choice(0, b"");
        } else if kind == b"response.output_item.added" {
            // A call's name comes before the deltas of its arguments.
            let name = event.item["name"].as_str().unwrap_or("");
            reply.add_text(0, OutputKind::ToolCall, name.as_bytes());
        } else if matches!(
            kind,
            b"response.completed" | b"response.incomplete" | b"response.failed"
        ) {
            self.end_reply(&event.response, reply)?;
        } else if event.status.is_some() && kind.is_empty() {
            let response: Value = json::parse(json)?;
            add_output(&response, reply);
            self.end_reply(&response, reply)?;
        }
        Ok(())
    }
}

impl Responses {
    fn end_reply(&self, response: &Value, reply: &mut Reply) -> Result<(), Failure> {
        let status = response["status"].as_str().unwrap_or("completed");
        if matches!(status, "failed" | "cancelled") {
            let error =
                if response["error"].is_null() { &json!(status) } else { &response["error"] };
            return Err(json::stream_error(json!({"error": error}).to_string().as_bytes()));
        }
        reply.usage.update(&response["usage"]);
        let reason = response["incomplete_details"]["reason"].as_str().unwrap_or(status);
        reply.update_choice(0, reason.as_bytes());
        if self.is_chained {
            reply.response_id = response["id"].as_str().map(str::to_owned);
        }
        reply.done = true;
        Ok(())
    }
}

/// An event of a stream, or the top of a whole response.
#[derive(Deserialize)]
struct ResponseEvent<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<RawText<'a>>,
    #[serde(borrow)]
    delta: Option<RawText<'a>>,
    #[serde(default)]
    item: Value,
    #[serde(default)]
    response: Value,
    status: Option<Value>,
    error: Option<Value>,
}

/// Only these events carry tokens. The others repeat them.
fn kind_of_delta(event: &[u8]) -> Option<OutputKind> {
    match event.strip_prefix(b"response.")?.strip_suffix(b".delta")? {
        b"output_text" | b"refusal" => Some(OutputKind::Content),
        b"reasoning_text" | b"reasoning_summary_text" => Some(OutputKind::Reasoning),
        b"function_call_arguments" | b"custom_tool_call_input" => Some(OutputKind::ToolCall),
        _ => None,
    }
}

/// Adds the output of a response that was not streamed.
fn add_output(response: &Value, reply: &mut Reply) {
    let mut add =
        |kind, text: &Value| reply.add_text(0, kind, text.as_str().unwrap_or("").as_bytes());
    for item in response["output"].as_array().into_iter().flatten() {
        let kind =
            if item["type"] == "reasoning" { OutputKind::Reasoning } else { OutputKind::Content };
        for key in ["summary", "content"] {
            for part in item[key].as_array().into_iter().flatten() {
                add(kind, &part["text"]);
                add(kind, &part["refusal"]);
            }
        }
        for key in ["name", "arguments", "input"] {
            add(OutputKind::ToolCall, &item[key]);
        }
    }
}

/// Chat nests the details of a tool or a format under `key`, and this API has them beside the type.
fn flattened(value: &Value, key: &str) -> Value {
    let Some(details) = value[key].as_object() else { return value.clone() };
    let mut flat = Map::new();
    flat.insert("type".into(), key.into());
    flat.extend(details.clone());
    flat.into()
}

/// Translates a text or an image. Any other part of a message is sent as it is.
fn input_part(part: &Value) -> Value {
    if let Some(text) = part["text"].as_str() {
        return json!({"type": "input_text", "text": text});
    }
    let image = &part["image_url"];
    match image["url"].as_str() {
        Some(url) => {
            let detail = image["detail"].as_str().unwrap_or("auto");
            json!({"type": "input_image", "image_url": url, "detail": detail})
        }
        None => part.clone(),
    }
}
