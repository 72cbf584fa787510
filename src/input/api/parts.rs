//! Reading a message's list of parts, which may hold its calls, its reasoning and tools' results.

use serde_json::Value;

use super::messages::tool_call;
use crate::base::conversation::{Message, Role, ThinkingBlock};
use crate::base::error::Result;
use crate::input::images::{PLACE_MARK, image_url_part, text_part};
use crate::input::notes;
use crate::input::record::Record;
use crate::input::values::{parse_if_json, text_or_json};

/// The keys under which APIs and datasets have a part's text.
const TEXT_KEYS: [&str; 5] = ["text", "value", "content", "thinking", "refusal"];

#[derive(Default)]
pub struct Content {
    /// These are in the chat API's form.
    parts: Vec<Value>,
    /// Whether any part was in another form.
    is_translated: bool,
    reasoning: String,
    thinking_blocks: Vec<ThinkingBlock>,
    calls: Vec<Value>,
    /// Anthropic has a tool's result inside the user's message, and chat has it before that.
    pub results: Vec<Message>,
}

impl Content {
    pub fn read(parts: Vec<Value>, parent: &Record) -> Result<Self> {
        let mut content = Self::default();
        for part in parts {
            match part {
                Value::Object(_) => content.add(&mut parent.child(part)?)?,
                other => content.add_text(text_or_json(&other)),
            }
        }
        Ok(content)
    }

    /// Whether there is nothing but results.
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty() && self.calls.is_empty() && self.reasoning.is_empty()
    }

    pub fn put_into(self, message: &mut Message) {
        message.tool_calls.extend(self.calls);
        message.thinking_blocks = self.thinking_blocks;
        if !self.reasoning.is_empty() {
            message.reasoning_content = Some(self.reasoning);
        }
        let is_text = self.parts.iter().all(|part| part["text"].is_string());
        let is_one_text = self.parts.len() <= 1 || message.role == Role::Assistant;
        message.content = self.parts.into();
        // Every chat template takes a string, and not every one a list.
        if self.is_translated && is_text && is_one_text {
            let text = joined_text(&message.content, "");
            let is_only_calls = text.is_empty() && !message.tool_calls.is_empty();
            message.content = if is_only_calls { Value::Null } else { text.into() };
        }
    }

    fn add(&mut self, part: &mut Record) -> Result<()> {
        let kind = part.peek("type").as_str().unwrap_or("").to_owned();
        let file_ids =
            [part.peek("file_id"), &part.peek("file")["file_id"], &part.peek("source")["file_id"]];
        match kind.as_str() {
            _ if file_ids.iter().any(|id| id.is_string()) => {
                part.note(notes::VENDORS_ITEM);
                part.ignore_rest();
            }
            "text" if part.has("text") => self.pass_on(part),
            "" if part.has("text") => self.add_text(text_of(part)),
            "text" | "input_text" | "output_text" | "refusal" => self.add_text(text_of(part)),
            "thinking" | "reasoning" | "redacted_thinking" => self.add_reasoning(part),
            "tool_use" | "tool_call" => self.add_call(part),
            "tool_result" | "tool_call_response" => {
                let id = part.id(&["tool_use_id", "id"]);
                let result = part.take_first(&["content", "response", "result", "value"]);
                self.add_result(id, result, part)?;
            }
            "image" | "input_image" | "image_url" | "uri" | "blob" => self.add_image(part),
            "document" if part.peek("source")["type"] == "text" => {
                part.note(notes::VENDORS_PART);
                self.add_text(text_or_json(&part.take("source")["data"]));
            }
            _ if is_only_anthropics(&kind) => {
                part.note(notes::VENDORS_PART);
                let content = part.take_first(&["content", "input", "tool_name"]);
                part.ignore_rest();
                self.add_text(text_or_json(&content));
            }
            _ => self.pass_on(part),
        }
        Ok(())
    }

    /// Null fields go, because Parquet gives every part the keys of all parts.
    fn pass_on(&mut self, part: &mut Record) {
        let mut fields = part.take_rest();
        fields.retain(|_, value| !value.is_null());
        self.parts.push(fields.into());
    }

    fn add_text(&mut self, text: String) {
        self.is_translated = true;
        self.parts.push(text_part(&text));
    }

    fn add_reasoning(&mut self, part: &mut Record) {
        self.is_translated = true;
        let text = text_of(part);
        self.reasoning += &text;
        let redacted = part.text("data");
        let signature = part.text("signature").unwrap_or_default();
        if redacted.is_some() || !signature.is_empty() {
            self.thinking_blocks.push(ThinkingBlock { text_before: 0, text, signature, redacted });
        }
    }

    fn add_call(&mut self, part: &mut Record) {
        self.is_translated = true;
        let call = match parse_if_json(part.take("value")) {
            Value::Null => tool_call(
                &part.take("id"),
                &part.take("name"),
                &part.take_first(&["input", "arguments"]),
            ),
            call => tool_call(&call["id"], &call["name"], &call["arguments"]),
        };
        self.calls.push(call);
    }

    /// A tool's message can hold only text, so the result's images stay among the parts.
    pub fn add_result(&mut self, id: Option<String>, result: Value, parent: &Record) -> Result<()> {
        let text = match result {
            Value::Null => String::new(),
            Value::Array(parts) if parts.iter().all(|part| part["type"].is_string()) => {
                let parts = Self::read(parts, parent)?.parts.into_iter();
                let (texts, images): (Vec<_>, Vec<_>) =
                    parts.partition(|part| part["text"].is_string());
                self.parts.extend(images);
                joined_text(&texts.into(), "\n")
            }
            other => text_or_json(&other),
        };
        self.results.push(Message { tool_call_id: id, ..Message::new(Role::Tool, text) });
        Ok(())
    }

    fn add_image(&mut self, part: &mut Record) {
        if part.peek("image_url").is_object() {
            return self.pass_on(part);
        }
        let data_url = |media_type: &Value, data: &Value| {
            Some(format!("data:{};base64,{}", media_type.as_str()?, data.as_str()?))
        };
        let source = part.take("source");
        let url = match part.take_first(&["image_url", "url", "uri", "image", "path", "value"]) {
            Value::String(url) => Some(url),
            _ => data_url(&source["media_type"], &source["data"])
                .or_else(|| data_url(&part.take("mime_type"), &part.take("content")))
                .or_else(|| Some(source["url"].as_str().or(source["path"].as_str())?.to_owned())),
        };
        match url {
            Some(url) => self.parts.push(image_url_part(&url)),
            None => self.add_text(PLACE_MARK.into()),
        }
    }
}

/// These parts come from tools that Anthropic runs itself.
fn is_only_anthropics(kind: &str) -> bool {
    kind.ends_with("_tool_use")
        || kind.ends_with("_tool_result")
        || matches!(kind, "search_result" | "tool_reference")
}

fn text_of(part: &mut Record) -> String {
    match part.take_first(&TEXT_KEYS) {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The text of a string, or that of a list of parts.
pub fn joined_text(content: &Value, separator: &str) -> String {
    let Value::Array(parts) = content else { return content.as_str().unwrap_or("").to_owned() };
    let texts: Vec<&str> = parts
        .iter()
        .filter_map(|part| {
            part.as_str().or_else(|| TEXT_KEYS.iter().find_map(|key| part[key].as_str()))
        })
        .collect();
    texts.join(separator)
}
