//! Reading a list of messages, or of the Responses API's items.

use serde_json::{Value, json};

use super::parts::{Content, joined_text};
use crate::base::conversation::{Message, Role, short_call_id};
use crate::base::error::{Error, Result};
use crate::input::notes;
use crate::input::record::Record;
use crate::input::values::{id_text, text_or_json};

/// Knows the names that public datasets give the roles, in any letter case.
pub fn parse_role(name: &str) -> Option<Role> {
    match name.trim().to_lowercase().as_str() {
        "system" => Some(Role::System),
        "developer" => Some(Role::Developer),
        "user" | "human" => Some(Role::User),
        "assistant" | "gpt" | "chatgpt" | "bing" | "bard" | "model" => Some(Role::Assistant),
        "tool" | "observation" | "function" => Some(Role::Tool),
        _ => None,
    }
}

/// Reads a message's `role` key, and leaves it there.
pub fn role_of(message: &Record) -> Result<Role> {
    let Some(name) = message.peek("role").as_str() else {
        return Err(Error::input("`role` is missing or is not text"));
    };
    parse_role(name).ok_or_else(|| {
        Error::input(format!("unknown role {name:?}"))
            .hint("the roles are system, developer, user, assistant and tool")
    })
}

/// Reads a list of messages that `parent` held. An error says which message it is about.
pub fn read_messages(items: Vec<Value>, parent: &Record) -> Result<Vec<Message>> {
    let mut list = MessageList::default();
    list.add_all(items, parent)?;
    Ok(list.messages)
}

/// Takes a system prompt that a record holds under one of these keys, and not as a message.
pub fn instructions(record: &mut Record, keys: &[&str]) -> Option<Message> {
    let key = record.first_of(keys);
    let text = match record.peek(key) {
        Value::Array(_) => joined_text(&record.take(key), ""),
        _ => record.text(key)?,
    };
    if text.is_empty() { None } else { Some(Message::new(Role::System, text)) }
}

/// A tool call in the chat API's form, whose arguments are a string of JSON.
pub fn tool_call(id: &Value, name: &Value, arguments: &Value) -> Value {
    let arguments = arguments_text(arguments);
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}})
}

fn arguments_text(arguments: &Value) -> String {
    if arguments.is_null() { "{}".into() } else { text_or_json(arguments) }
}

#[derive(Default)]
pub struct MessageList {
    pub messages: Vec<Message>,
    /// An item may give several messages, or join the one before. Each has the count up to its end.
    pub item_ends: Vec<usize>,
    /// These calls of the latest answer have no result yet.
    open_call_ids: Vec<String>,
}

impl MessageList {
    pub fn add_all(&mut self, items: Vec<Value>, parent: &Record) -> Result<()> {
        for (index, item) in items.into_iter().enumerate() {
            let added = match parent.child(item) {
                Ok(mut item) => self.add(&mut item),
                Err(_) => Err(Error::input("expected an object with `role` and `content`")),
            };
            added.map_err(|error| error.at(format!("message {}", index + 1)))?;
        }
        Ok(())
    }

    /// Keeps only the keys that the API defines, because datasets put personal data in others.
    pub fn add(&mut self, item: &mut Record) -> Result<()> {
        match item.take("type") {
            Value::String(kind) if !item.has("role") => self.add_item(&kind, item)?,
            // The Responses API gives one answer as several items.
            kind => self.add_message(item, kind == "message")?,
        }
        self.item_ends.push(self.messages.len());
        Ok(())
    }

    fn add_message(&mut self, item: &mut Record, may_join: bool) -> Result<()> {
        let role = role_of(item)?;
        let mut message = Message::new(role, Value::Null);
        message.name = item.text("name");
        message.tool_call_id = item.id(&["tool_call_id"]);
        message.reasoning_content = item.text(item.first_of(&["reasoning_content", "reasoning"]));
        message.tool_calls = item.optional_list("tool_calls")?.into_iter().map(chat_call).collect();
        if item.has("function_call") {
            message.tool_calls.push(chat_call(item.take("function_call")));
        }
        // LiteLLM repeats the reasoning here.
        item.ignore(&["thinking_blocks"]);

        match item.take_first(&["content", "parts", "refusal"]) {
            Value::String(text) => message.content = text.into(),
            Value::Array(parts) => {
                let mut content = Content::read(parts, item)?;
                let has_results = !content.results.is_empty();
                for result in std::mem::take(&mut content.results) {
                    self.push(result);
                }
                if has_results && content.is_empty() {
                    return Ok(());
                }
                if has_results && role == Role::Tool {
                    message.role = Role::User;
                }
                content.put_into(&mut message);
            }
            Value::Null if !message.tool_calls.is_empty() => {}
            Value::Null if message.reasoning_content.is_some() || role == Role::Tool => {
                message.content = "".into();
            }
            Value::Null => return Err(Error::input("`content` is missing or null")),
            result if role == Role::Tool => message.content = result.to_string().into(),
            _ => return Err(Error::input("`content` must be text or a list of parts")),
        }
        if may_join && role == Role::Assistant {
            self.add_to_answer(message);
        } else {
            self.push(message);
        }
        Ok(())
    }

    /// Adds one of the Responses API's items that has no role.
    fn add_item(&mut self, kind: &str, item: &mut Record) -> Result<()> {
        let mut answer = Message::new(Role::Assistant, Value::Null);
        match kind {
            "function_call" | "custom_tool_call" | "local_shell_call" => {
                let name = item.text("name").unwrap_or("shell".into());
                let arguments = match item.take_first(&["arguments", "action"]) {
                    // Chat has no tool that takes bare text.
                    Value::Null => json!({"input": item.take("input")}),
                    arguments => arguments,
                };
                let id = item.take_first(&["call_id", "id"]);
                answer.tool_calls.push(tool_call(&id, &name.into(), &arguments));
                self.add_to_answer(answer);
            }
            "function_call_output" | "custom_tool_call_output" | "local_shell_call_output" => {
                let mut content = Content::default();
                content.add_result(item.id(&["call_id"]), item.take("output"), item)?;
                for result in std::mem::take(&mut content.results) {
                    self.push(result);
                }
                if !content.is_empty() {
                    let mut images = Message::new(Role::User, Value::Null);
                    content.put_into(&mut images);
                    self.push(images);
                }
            }
            "reasoning" => {
                let text = joined_text(&item.take("content"), "");
                // A summary and encrypted text are not what the model was given back.
                item.ignore(&["summary", "encrypted_content"]);
                if !text.is_empty() {
                    answer.content = "".into();
                    answer.reasoning_content = Some(text);
                    self.add_to_answer(answer);
                }
            }
            _ if item.has("content") && !item.has("id") => {
                return Err(Error::input("`role` is missing or is not text"));
            }
            _ => {
                item.note(notes::VENDORS_ITEM);
                item.ignore_rest();
            }
        }
        Ok(())
    }

    fn add_to_answer(&mut self, mut part: Message) {
        if let Some(earlier) = self.messages.pop_if(|last| last.role == Role::Assistant) {
            let text = earlier.text() + part.text();
            if !text.is_empty() {
                part.content = text.into_owned().into();
            }
            part.reasoning_content = match (earlier.reasoning_content, part.reasoning_content) {
                (Some(first), Some(second)) => Some(first + &second),
                (first, second) => first.or(second),
            };
            part.tool_calls.splice(..0, earlier.tool_calls);
            part.thinking_blocks.splice(..0, earlier.thinking_blocks);
        }
        self.push(part);
    }

    /// Servers demand that each call has an id, and that its result names it.
    pub fn push(&mut self, mut message: Message) {
        if message.role == Role::Tool {
            let first_open = self.open_call_ids.first().cloned();
            message.tool_call_id = message.tool_call_id.or(first_open);
            self.open_call_ids.retain(|id| Some(id) != message.tool_call_id.as_ref());
        } else {
            self.open_call_ids.clear();
        }
        for (index, call) in
            message.tool_calls.iter_mut().filter(|call| call.is_object()).enumerate()
        {
            let id = id_text(&call["id"])
                .unwrap_or_else(|| short_call_id(&format!("{}_{index}", self.messages.len())));
            call["id"] = id.as_str().into();
            self.open_call_ids.push(id);
        }
        self.messages.push(message);
    }
}

/// A call may lack the wrapper `function`, or have its arguments as an object, which servers refuse.
fn chat_call(mut call: Value) -> Value {
    if call["name"].is_string() {
        return tool_call(&call["id"], &call["name"], &call["arguments"]);
    }
    if call["function"].is_object() {
        let arguments = &mut call["function"]["arguments"];
        *arguments = arguments_text(arguments).into();
        call["type"] = "function".into();
    }
    call
}
