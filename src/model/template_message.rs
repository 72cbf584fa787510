//! What vLLM does to messages and tools before it hands them to a chat template.

use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use crate::base::conversation::{Message, Role};

/// What a template's source shows of the messages that it takes.
#[derive(Clone, Copy)]
pub struct TemplateNeeds {
    has_developer_role: bool,
    loops_over_content: bool,
}

/// A message as a template sees it. It is made once, however many requests hold it.
#[derive(Clone)]
pub struct TemplateMessage {
    prepared: minijinja::Value,
    /// The message with its calls and its reasoning as they were sent.
    as_sent: minijinja::Value,
    /// The text, if the template gets the message as the system's.
    system_text: Option<String>,
    was_developer: bool,
}

impl TemplateNeeds {
    pub fn of(source: &str) -> Self {
        Self {
            has_developer_role: source.contains("'developer'") || source.contains("\"developer\""),
            loops_over_content: source.split("{%").any(is_loop_over_content),
        }
    }
}

fn is_loop_over_content(tag: &str) -> bool {
    let words: Vec<&str> = tag.trim_start_matches(['-', '+']).split_whitespace().take(4).collect();
    let ["for", _, "in", items] = words[..] else { return false };
    let items = items.split(['|', '%']).next().unwrap_or("");
    items.trim_end_matches(['-', '\'', '"', ']']).ends_with("content")
}

impl TemplateMessage {
    pub(super) fn new(message: &Message, needs: TemplateNeeds) -> Self {
        let text = match &message.content {
            Value::Array(parts) => {
                let texts: Vec<&str> =
                    parts.iter().filter_map(|part| part["text"].as_str()).collect();
                texts.join("\n")
            }
            _ => message.text().into_owned(),
        };
        let was_developer = message.role == Role::Developer && !needs.has_developer_role;
        let is_system = was_developer || message.role == Role::System;
        let system_text = if is_system { Some(text.clone()) } else { None };

        let mut fields = json!(message);
        if was_developer {
            fields["role"] = json!(Role::System);
        }
        if !(message.content.is_array() && needs.loops_over_content) {
            fields["content"] = text.into();
        }
        let as_sent: minijinja::Value = Serde(&fields).into();
        let is_plain = message.reasoning_content.is_none() && message.tool_calls.is_empty();
        let prepared = if is_plain { as_sent.clone() } else { Serde(prepare(fields)).into() };
        Self { prepared, as_sent, system_text, was_developer }
    }
}

fn prepare(mut fields: Value) -> Value {
    // Templates know the reasoning by any of three names.
    if let Some(reasoning) = fields.get("reasoning_content").cloned() {
        fields["thinking"] = reasoning.clone();
        fields["reasoning"] = reasoning;
    }
    if let Some(Value::Array(calls)) = fields.get_mut("tool_calls") {
        for call in calls {
            if let Some(arguments) = call.pointer_mut("/function/arguments")
                && let Some(text) = arguments.as_str()
            {
                // Arguments that are empty or broken become an empty object.
                *arguments = serde_json::from_str::<Map<_, _>>(text).unwrap_or_default().into();
            }
        }
    }
    fields
}

pub fn as_prepared(messages: &[TemplateMessage]) -> minijinja::Value {
    list(messages, |message| &message.prepared)
}

pub fn as_sent(messages: &[TemplateMessage]) -> minijinja::Value {
    list(messages, |message| &message.as_sent)
}

/// Once a developer's message has become the system's, all of the system's are joined into the first
/// message, since many templates take no other.
fn list(
    messages: &[TemplateMessage],
    form: fn(&TemplateMessage) -> &minijinja::Value,
) -> minijinja::Value {
    if !messages.iter().any(|message| message.was_developer) {
        return messages.iter().map(form).cloned().collect();
    }
    let texts: Vec<&str> =
        messages.iter().filter_map(|message| message.system_text.as_deref()).collect();
    let system = Serde(json!({"role": Role::System, "content": texts.join("\n\n")})).into();
    let others = messages.iter().filter(|message| message.system_text.is_none());
    std::iter::once(system).chain(others.map(form).cloned()).collect()
}

/// Puts each tool's keys in the order that vLLM's own types give them.
pub fn in_standard_order(tools: &Value) -> Value {
    let mut tools = tools.clone();
    for tool in tools.as_array_mut().into_iter().flatten() {
        put_first(tool, &["type", "function"]);
        if let Some(function) = tool.get_mut("function") {
            put_first(function, &["name", "description", "parameters"]);
        }
    }
    tools
}

fn put_first(object: &mut Value, keys: &[&str]) {
    let Some(fields) = object.as_object_mut() else { return };
    for &key in keys.iter().rev() {
        if let Some(value) = fields.shift_remove(key) {
            fields.shift_insert(0, key.to_owned(), value);
        }
    }
}
