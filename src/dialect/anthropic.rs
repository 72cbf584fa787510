//! Anthropic's Messages API.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::json::{self, RawText};
use super::options::RequestOptions;
use super::reply::{OutputKind, Reply};
use super::usage::{Usage, token_count};
use super::wire_format::{ApiDefinition, Fields, WireFormat, bearer_headers};
use super::{body, cache_marks};
use crate::base::conversation::{Message, Role};
use crate::base::failure::Failure;

pub const DEFINITION: ApiDefinition = ApiDefinition {
    endpoint_suffix: "/messages",
    key_variable: Some("ANTHROPIC_API_KEY"),
    vendors_domain: Some("anthropic.com"),
    renders_prompt: false,
    is_openai: false,
    natural_end: "end_turn",
    essential_fields: &["model", "messages", "system", "stream"],
    wire_format: |options| Ok(Box::new(Anthropic::new(options))),
};

const SUPPORTED_FIELDS: [&str; 10] = [
    "model",
    "stream",
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "stop",
    "system",
    "tools",
    "tool_choice",
];
/// The API demands a limit, even when the flags ask for none.
const FALLBACK_MAX_TOKENS: u32 = 4096;
/// The API refuses a message with no content, so this text is sent in its place.
const EMPTY_CONTENT: &str = "(empty)";

struct Anthropic {
    is_vendors_own: bool,
    is_lenient_engine: bool,
    marks_cache: bool,
}

impl Anthropic {
    fn new(options: &RequestOptions) -> Self {
        Self {
            is_vendors_own: options.is_vendors_own,
            is_lenient_engine: options.is_lenient_engine,
            marks_cache: options.may_mark_cache(),
        }
    }

    /// Makes one message of this API from a single message, or from consecutive tool results.
    fn translate_messages(&self, group: &[Message]) -> Value {
        let first = &group[0];
        match first.role {
            Role::Assistant => json!({"role": "assistant", "content": self.content(first)}),
            Role::Tool => {
                let results: Value = group.iter().map(tool_result_block).collect();
                json!({"role": "user", "content": results})
            }
            _ => json!({"role": "user", "content": self.content(first)}),
        }
    }

    /// A message's content as a list of blocks, or as a string if it is only text.
    fn content(&self, message: &Message) -> Value {
        let mut blocks = Vec::new();
        // A dataset's reasoning has no signature, and Anthropic refuses it without one.
        if let Some(thinking) = &message.reasoning_content
            && message.thinking_blocks.is_empty()
            && self.is_lenient_engine
        {
            blocks.push(json!({"type": "thinking", "thinking": thinking, "signature": ""}));
        }
        match &message.content {
            Value::Array(parts) => blocks.extend(parts.iter().map(part_block)),
            _ => blocks.extend(text_and_thinking_blocks(message)),
        }
        blocks.extend(message.tool_calls.iter().map(tool_use_block));

        match blocks.as_slice() {
            [] => EMPTY_CONTENT.into(),
            [only] if only["type"] == "text" => only["text"].clone(),
            _ => blocks.into(),
        }
    }
}

impl WireFormat for Anthropic {
    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn headers(&self, api_key: Option<&str>, _stream: bool) -> Vec<(&'static str, String)> {
        // vLLM and SGLang take only a bearer token, which Anthropic would take for another kind.
        let mut headers = if self.is_vendors_own { Vec::new() } else { bearer_headers(api_key) };
        if let Some(key) = api_key {
            headers.push(("x-api-key", key.to_owned()));
        }
        headers.push(("anthropic-version", "2023-06-01".into()));
        headers
    }

    fn supports(&self, field: &str) -> bool {
        SUPPORTED_FIELDS.contains(&field) || (field == "min_tokens" && self.is_lenient_engine)
    }

    fn translate_fields(&self, mut fields: Fields) -> Map<String, Value> {
        fields.entry("max_tokens").or_insert(FALLBACK_MAX_TOKENS.into());
        if let Some(stop) = fields.shift_remove("stop") {
            let sequences = if stop.is_string() { json!([stop]) } else { stop };
            fields.insert("stop_sequences".into(), sequences);
        }
        if let Some(Value::Array(tools)) = fields.get_mut("tools") {
            for tool in tools {
                if tool["function"].is_object() {
                    *tool = tool_definition(&tool["function"]);
                }
            }
        }
        if let Some(choice) = fields.get_mut("tool_choice") {
            *choice = tool_choice(choice);
        }
        if self.marks_cache {
            cache_marks::mark_fields(&mut fields);
            if let Some(system) = fields.get_mut("system") {
                cache_marks::mark_last(system);
            }
        }
        fields
    }

    fn instructions_field(&self) -> Option<&'static str> {
        Some("system")
    }

    fn encode(&self, messages: &[Message]) -> Bytes {
        // The results of one round of tool calls belong in one message.
        let groups = messages.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool);
        body::list_items(groups.map(|group| self.translate_messages(group)))
    }

    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        let event: MessageEvent = json::parse(json)?;
        if json::is_error(&event.error) {
            return Err(json::stream_error(json));
        }
        event.add_to(reply);
        Ok(())
    }
}

/// A signature covers its own block, so the blocks go back one by one, and in their order.
fn text_and_thinking_blocks(message: &Message) -> Vec<Value> {
    let mut blocks = Vec::new();
    let add_text = |blocks: &mut Vec<Value>, text: &str| {
        if !text.trim().is_empty() {
            blocks.push(json!({"type": "text", "text": text}));
        }
    };
    let mut text = message.content.as_str().unwrap_or("");
    let mut bytes_added = 0;
    for block in &message.thinking_blocks {
        let split = text.split_at_checked(block.text_before - bytes_added);
        if let Some((before, rest)) = split {
            add_text(&mut blocks, before);
            text = rest;
            bytes_added = block.text_before;
        }
        blocks.push(match &block.redacted {
            Some(data) => json!({"type": "redacted_thinking", "data": data}),
            None => {
                json!({"type": "thinking", "thinking": block.text, "signature": block.signature})
            }
        });
    }
    add_text(&mut blocks, text);
    blocks
}

/// Translates an image. Any other part of a message is sent as it is.
fn part_block(part: &Value) -> Value {
    let Some(url) = part["image_url"]["url"].as_str() else {
        return part.clone();
    };
    let source = match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, data)) => {
            json!({"type": "base64", "media_type": media_type, "data": data})
        }
        None => json!({"type": "url", "url": url}),
    };
    json!({"type": "image", "source": source})
}

fn tool_definition(function: &Value) -> Value {
    let description = function["description"].as_str().unwrap_or("");
    let schema = function.get("parameters").cloned().unwrap_or(json!({"type": "object"}));
    json!({"name": function["name"], "description": description, "input_schema": schema})
}

fn tool_choice(choice: &Value) -> Value {
    if let Some(mode) = choice.as_str() {
        let mode = if mode == "required" { "any" } else { mode };
        return json!({"type": mode});
    }
    match choice["function"]["name"].as_str() {
        Some(name) => json!({"type": "tool", "name": name}),
        None => choice.clone(),
    }
}

fn tool_use_block(call: &Value) -> Value {
    let arguments = match &call["function"]["arguments"] {
        Value::String(text) => serde_json::from_str(text).unwrap_or(Value::Null),
        other => other.clone(),
    };
    let input = if arguments.is_object() { arguments } else { json!({}) };
    json!({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input})
}

fn tool_result_block(message: &Message) -> Value {
    json!({"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text()})
}

/// An event of a streamed message, or a whole message.
#[derive(Deserialize)]
struct MessageEvent<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<RawText<'a>>,
    #[serde(borrow, alias = "content_block")]
    delta: Option<ContentBlock<'a>>,
    /// A whole message's blocks.
    #[serde(borrow)]
    content: Option<Vec<ContentBlock<'a>>>,
    #[serde(borrow)]
    stop_reason: Option<RawText<'a>>,
    /// The still empty message that a stream's first event holds.
    message: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

/// A block of content, or an addition to one.
#[derive(Deserialize)]
struct ContentBlock<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<RawText<'a>>,
    /// The encrypted reasoning of a redacted block.
    #[serde(borrow)]
    data: Option<RawText<'a>>,
    #[serde(borrow)]
    text: Option<RawText<'a>>,
    #[serde(borrow)]
    thinking: Option<RawText<'a>>,
    #[serde(borrow)]
    signature: Option<RawText<'a>>,
    /// A tool call's name, or a piece of its arguments.
    #[serde(borrow, rename = "name", alias = "partial_json")]
    tool_text: Option<RawText<'a>>,
    /// A tool call's whole arguments.
    input: Option<Value>,
    #[serde(borrow)]
    stop_reason: Option<RawText<'a>>,
}

impl MessageEvent<'_> {
    fn add_to(&self, reply: &mut Reply) {
        if RawText::bytes(&self.kind) == b"message_stop" {
            reply.done = true;
        }
        if self.message.is_some() || self.content.is_some() {
            reply.update_choice(0, RawText::bytes(&self.stop_reason));
        }
        if let Some(usage) = &self.usage {
            read_usage(usage, &mut reply.usage);
        } else if let Some(message) = &self.message {
            read_usage(&message["usage"], &mut reply.usage);
        }
        if let Some(block) = &self.delta {
            block.add_to(reply);
        }
        if let Some(blocks) = &self.content {
            for block in blocks {
                block.add_to(reply);
            }
        }
    }
}

impl ContentBlock<'_> {
    fn add_to(&self, reply: &mut Reply) {
        match RawText::bytes(&self.kind) {
            b"thinking" => reply.begin_thinking_block(None),
            b"redacted_thinking" => reply.begin_thinking_block(Some(RawText::bytes(&self.data))),
            _ => {}
        }
        reply.add_text(0, OutputKind::Reasoning, RawText::bytes(&self.thinking));
        reply.add_text(0, OutputKind::Content, RawText::bytes(&self.text));
        reply.add_text(0, OutputKind::ToolCall, RawText::bytes(&self.tool_text));
        if let Some(input) = &self.input
            && *input != json!({})
        {
            reply.add_text(0, OutputKind::ToolCall, input.to_string().as_bytes());
        }
        reply.add_signature(RawText::bytes(&self.signature));
        reply.update_choice(0, RawText::bytes(&self.stop_reason));
    }
}

/// This API's `input_tokens` leaves out what was read from the cache or written to it, so the whole
/// input is the sum of the three.
fn read_usage(reported: &Value, usage: &mut Usage) {
    let known_input = usage.input.unwrap_or(0);
    usage.update(reported);
    let of_cache = usage.cached.unwrap_or(0).saturating_add(usage.cache_written.unwrap_or(0));
    usage.uncached = match token_count(reported, &["/input_tokens"]) {
        // A zero is a placeholder unless the cache's counts cover all the input known so far.
        Some(0) => Some(known_input.saturating_sub(of_cache)),
        Some(tokens) => Some(tokens),
        None => usage.uncached,
    };

    let Some(uncached) = usage.uncached else {
        usage.input = None;
        return;
    };
    let input = uncached.saturating_add(of_cache);
    usage.input = if input > 0 { Some(input) } else { None };
}
