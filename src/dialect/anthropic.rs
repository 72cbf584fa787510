//! Anthropic's Messages API.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::json::{self, Text};
use super::reply::Output;
use super::{Dialect, Event, Fields, Reply, body};
use crate::base::conversation::{Message, Role};
use crate::base::failure::Failure;

/// The API demands a limit, even when the flags ask for none.
const FALLBACK_MAX_TOKENS: u32 = 4096;
/// It also refuses a message with no content.
const NOTHING_SAID: &str = "(empty)";

pub struct Anthropic;

impl Dialect for Anthropic {
    fn path(&self) -> &'static str {
        "/v1/messages"
    }

    fn headers(&self, api_key: Option<&str>, _: bool) -> Vec<(&'static str, String)> {
        let key = api_key.map(|key| ("x-api-key", key.to_owned()));
        key.into_iter().chain([("anthropic-version", "2023-06-01".into())]).collect()
    }

    fn takes(&self, field: &str) -> bool {
        [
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
        ]
        .contains(&field)
    }

    fn arrange(&self, mut fields: Fields) -> Map<String, Value> {
        fields.entry("max_tokens").or_insert(FALLBACK_MAX_TOKENS.into());
        if let Some(stop) = fields.shift_remove("stop") {
            fields.insert("stop_sequences".into(), stop);
        }
        if let Some(Value::Array(tools)) = fields.get_mut("tools") {
            tools
                .iter_mut()
                .filter(|tool| tool["function"].is_object())
                .for_each(|tool| *tool = tool_definition(&tool["function"]));
        }
        if let Some(choice) = fields.get_mut("tool_choice") {
            *choice = tool_choice(choice);
        }
        // Nothing is cached unless the request asks.
        fields.insert("cache_control".into(), json!({"type": "ephemeral"}));
        fields
    }

    fn lift_out<'m>(&self, first_prompt: &'m [Message]) -> (Map<String, Value>, &'m [Message]) {
        let instructions = first_prompt.iter().take_while(|said| said.is_instruction());
        let texts: Vec<_> = instructions.map(Message::text).collect();
        let system = (!texts.is_empty()).then(|| ("system".to_owned(), texts.join("\n\n").into()));
        (system.into_iter().collect(), &first_prompt[texts.len()..])
    }

    fn encode(&self, messages: &[Message]) -> Bytes {
        // The results of one round of tool calls belong in one message.
        let rounds = messages.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool);
        body::list_items(rounds.map(|round| match round[0].role {
            Role::Assistant => json!({"role": "assistant", "content": content(&round[0])}),
            Role::Tool => {
                json!({"role": "user", "content": round.iter().map(tool_result).collect::<Value>()})
            }
            _ => json!({"role": "user", "content": content(&round[0])}),
        }))
    }

    fn decode_event(&self, event: Event, reply: &mut Reply) -> Result<(), Failure> {
        self.decode_whole(event.data, reply)
    }

    fn decode_whole(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        let piece: Piece = json::parse(json)?;
        if json::is_error(&piece.error) {
            return Err(json::stream_error(json));
        }
        piece.add_to(reply);
        Ok(())
    }
}

fn content(message: &Message) -> Value {
    let thinking = message.reasoning_content.iter().map(|thinking| {
        json!({"type": "thinking", "thinking": thinking, "signature": message.reasoning_signature.as_deref().unwrap_or("")})
    });
    let said = match &message.content {
        Value::Array(parts) => parts.iter().map(part).collect(),
        Value::String(text) if !text.trim().is_empty() => {
            vec![json!({"type": "text", "text": text})]
        }
        _ => Vec::new(),
    };
    let blocks: Vec<Value> =
        thinking.chain(said).chain(message.tool_calls.iter().map(tool_use)).collect();
    match &blocks[..] {
        [] => NOTHING_SAID.into(),
        [only] if only["type"] == "text" => only["text"].clone(),
        _ => blocks.into(),
    }
}

fn part(part: &Value) -> Value {
    let Some(url) = part["image_url"]["url"].as_str() else { return part.clone() };
    match url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,")) {
        Some((media_type, data)) => {
            json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
        }
        None => json!({"type": "image", "source": {"type": "url", "url": url}}),
    }
}

fn tool_definition(function: &Value) -> Value {
    let schema = function.get("parameters").cloned().unwrap_or(json!({"type": "object"}));
    json!({"name": function["name"], "description": function["description"].as_str().unwrap_or(""), "input_schema": schema})
}

fn tool_choice(choice: &Value) -> Value {
    match (choice.as_str(), choice["function"]["name"].as_str()) {
        (Some("required"), _) => json!({"type": "any"}),
        (Some(mode), _) => json!({"type": mode}),
        (None, Some(name)) => json!({"type": "tool", "name": name}),
        (None, None) => choice.clone(),
    }
}

fn tool_use(call: &Value) -> Value {
    let arguments = &call["function"]["arguments"];
    let input =
        arguments.as_str().map_or(Some(arguments.clone()), |text| serde_json::from_str(text).ok());
    let input = input.filter(Value::is_object).unwrap_or(json!({}));
    json!({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": input})
}

fn tool_result(message: &Message) -> Value {
    json!({"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.text()})
}

/// An event, or a whole message.
#[derive(Deserialize)]
struct Piece<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(borrow, alias = "content_block")]
    delta: Option<Block<'a>>,
    #[serde(borrow)]
    content: Option<Vec<Block<'a>>>,
    #[serde(borrow)]
    stop_reason: Option<Text<'a>>,
    message: Option<Value>,
    usage: Option<Value>,
    error: Option<Value>,
}

/// A block of content, or an addition to one.
#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
    #[serde(borrow)]
    signature: Option<Text<'a>>,
    /// A tool call's name, or a piece of its arguments.
    #[serde(borrow, rename = "name", alias = "partial_json")]
    tool_text: Option<Text<'a>>,
    input: Option<Value>,
    #[serde(borrow)]
    stop_reason: Option<Text<'a>>,
}

impl Piece<'_> {
    fn add_to(&self, reply: &mut Reply) {
        reply.done |= Text::bytes(&self.kind) == b"message_stop";
        if self.message.is_some() || self.content.is_some() {
            reply.choice(0, Text::bytes(&self.stop_reason));
        }
        if let Some(usage) =
            self.usage.as_ref().or(self.message.as_ref().map(|message| &message["usage"]))
        {
            reply.usage.update_from_parts(usage);
        }
        for block in self.delta.iter().chain(self.content.iter().flatten()) {
            reply.add(0, Output::Reasoning, Text::bytes(&block.thinking));
            reply.add(0, Output::Content, Text::bytes(&block.text));
            reply.add(0, Output::ToolCall, Text::bytes(&block.tool_text));
            if let Some(input) = block.input.as_ref().filter(|input| **input != json!({})) {
                reply.add(0, Output::ToolCall, input.to_string().as_bytes());
            }
            reply.add_signature(Text::bytes(&block.signature));
            reply.choice(0, Text::bytes(&block.stop_reason));
        }
    }
}
