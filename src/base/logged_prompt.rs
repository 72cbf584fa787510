//! A request that is sent as it was recorded, whatever the server answered before it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::conversation::{Conversation, Message, Role, Turn};

/// Messages that every API encodes together: the instructions that open a request, the results of one
/// round of tool calls, or any other single message. Requests that hold the same ones share them.
pub type MessageGroup = Arc<[Message]>;

/// A prompt is given as a change to the one before it, as a log repeats each history many times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedPrompt {
    /// It starts with this many of the previous prompt's groups.
    pub kept: usize,
    /// There is at least one.
    pub added: Vec<MessageGroup>,
    /// The request's fields, such as `tools`, unless they are those of the request before it. A
    /// prompt that has them keeps no group.
    pub fields: Option<Arc<Map<String, Value>>>,
}

/// Cuts a request's messages into groups.
pub fn into_groups(messages: Vec<Message>) -> Vec<Vec<Message>> {
    let mut groups: Vec<Vec<Message>> = Vec::new();
    for message in messages {
        let is_opening = groups.len() == 1 && message.is_instruction();
        match groups.last_mut() {
            Some(last) if is_opening && last[0].is_instruction() => last.push(message),
            Some(last) if last[0].role == Role::Tool && message.role == Role::Tool => {
                last.push(message);
            }
            _ => groups.push(vec![message]),
        }
    }
    groups
}

impl Conversation {
    pub fn is_logged(&self) -> bool {
        self.turns.first().is_some_and(|turn| turn.logged_prompt.is_some())
    }

    /// The fields of its first request that has tools, or else those of its very first.
    pub fn richest_fields(&self) -> &Map<String, Value> {
        let mut logged = self.turns.iter().filter_map(Turn::new_fields);
        let with_tools = logged.clone().find(|fields| fields.contains_key("tools"));
        with_tools.or_else(|| logged.next()).unwrap_or(&self.fields)
    }
}

impl Turn {
    /// The fields that take the place of the previous request's, if any do.
    pub fn new_fields(&self) -> Option<&Map<String, Value>> {
        self.logged_prompt.as_ref()?.fields.as_deref()
    }

    /// The messages of the input that this turn adds to the request.
    pub fn new_messages(&self) -> impl Iterator<Item = &Message> {
        let groups = self.logged_prompt.iter().flat_map(|logged| &logged.added);
        self.prompt.iter().chain(groups.flat_map(|group| group.iter()))
    }
}
