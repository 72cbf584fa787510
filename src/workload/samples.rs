//! Small requests that hold each kind of thing that the workload sends, for the probe to try.
//!
//! A sample opens with text of its own, so it leaves nothing in the cache that the run could hit.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::history::{HistoryRule, PLACEHOLDER};
use super::lengths::LENGTH_FIELDS;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::seed::unique_number;

/// Each sample takes a few requests, so only the commonest kinds of conversation get one.
const MOST_SAMPLES: usize = 4;

pub struct Sample {
    pub fields: Map<String, Value>,
    pub messages: Vec<Message>,
    /// What it holds beyond plain text, as in `tools and a tool call`.
    pub description: String,
    /// The share of the workload's conversations that hold the same.
    pub share: f64,
}

/// The first of each kind of thing in a conversation that a server may refuse.
struct Features<'a> {
    fields: &'a Map<String, Value>,
    instruction: Option<Role>,
    media: Option<&'a Value>,
    call: Option<&'a Message>,
    reasoning: Option<&'a Message>,
}

/// The text starts with digits of its own, so it leaves no prefix for the workload to hit.
pub fn test_text() -> String {
    format!("{} is a connection test. Reply with one word.", unique_number())
}

/// A workload of plain text has none. The commonest comes first.
pub fn samples(conversations: &[Conversation], history_rule: HistoryRule) -> Vec<Sample> {
    let mut kinds: BTreeMap<Vec<&str>, (Features, usize)> = BTreeMap::new();
    let conversations: Vec<&Conversation> =
        conversations.iter().flat_map(Conversation::streams).collect();
    for conversation in &conversations {
        let features = Features::of(conversation, history_rule);
        kinds.entry(features.names()).or_insert((features, 0)).1 += 1;
    }
    kinds.remove(&Vec::new());
    let mut kinds: Vec<_> = kinds.into_iter().collect();
    kinds.sort_by_key(|(_, (_, count))| std::cmp::Reverse(*count));

    let mut samples = Vec::new();
    for (names, (features, count)) in kinds.into_iter().take(MOST_SAMPLES) {
        samples.push(Sample {
            fields: features.sample_fields(),
            messages: features.sample_messages(),
            description: names.join(", "),
            share: count as f64 / conversations.len() as f64,
        });
    }
    samples
}

impl<'a> Features<'a> {
    fn of(conversation: &'a Conversation, history_rule: HistoryRule) -> Self {
        // The last answer is never sent.
        let unsent = conversation.turns.last().is_some_and(|turn| turn.answer.is_some());
        let num_sent = conversation.messages().count() - usize::from(unsent);
        let sent = || conversation.messages().take(num_sent);
        let is_kept_reasoning = |message: &&Message| {
            (history_rule.keep_reasoning || conversation.is_logged())
                && message.reasoning_content.is_some()
        };
        Self {
            fields: conversation.richest_fields(),
            instruction: sent().find(|message| message.is_instruction()).map(|first| first.role),
            media: sent().flat_map(Message::media).next(),
            call: sent().find(|message| !message.tool_calls.is_empty()),
            reasoning: sent().find(is_kept_reasoning),
        }
    }

    fn names(&self) -> Vec<&'a str> {
        let mut names: Vec<&str> = self.fields.keys().map(String::as_str).collect();
        names.retain(|name| !LENGTH_FIELDS.contains(name));
        names.sort();
        let others = [
            (self.instruction == Some(Role::System), "a system prompt"),
            (self.instruction == Some(Role::Developer), "a developer's message"),
            (self.media.is_some(), "an image or other media"),
            (self.call.is_some(), "a tool call"),
            (self.reasoning.is_some(), "reasoning"),
        ];
        for (is_present, name) in others {
            if is_present {
                names.push(name);
            }
        }
        names
    }

    fn sample_fields(&self) -> Map<String, Value> {
        let mut fields = self.fields.clone();
        fields.retain(|name, _| !LENGTH_FIELDS.contains(&name.as_str()));
        // Some templates put the tools before the first message, so they open with a new one too.
        if let Some(Value::Array(tools)) = fields.get_mut("tools") {
            let function = json!({
                "name": format!("t{}", unique_number()),
                "description": "Does nothing.",
                "parameters": {"type": "object", "properties": {}},
            });
            tools.insert(0, json!({"type": "function", "function": function}));
        }
        fields
    }

    fn sample_messages(&self) -> Vec<Message> {
        let text = test_text();
        let mut messages = Vec::new();
        if let Some(role) = self.instruction {
            messages.push(Message::new(role, text.as_str()));
        }
        messages.push(match self.media {
            Some(part) => Message::new(Role::User, json!([{"type": "text", "text": text}, part])),
            None => Message::new(Role::User, text.as_str()),
        });
        if self.reasoning.is_some() {
            let reasoning_content = Some(PLACEHOLDER.to_owned());
            messages
                .push(Message { reasoning_content, ..Message::new(Role::Assistant, PLACEHOLDER) });
            messages.push(Message::new(Role::User, text));
        }
        if let Some(recorded) = self.call {
            messages.push(recorded.clone());
            for call in &recorded.tool_calls {
                let tool_call_id = call["id"].as_str().map(str::to_owned);
                messages.push(Message { tool_call_id, ..Message::new(Role::Tool, "Done.") });
            }
        }
        messages
    }
}
