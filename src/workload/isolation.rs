//! Keeping prompts apart in a server's cache, by a few random words at their very start.
//!
//! It is done in the text because every server honours that, and few know `cache_salt`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::conversation::{Message, Role};

/// This is enough that no two tags of a run, or of runs on one server, are alike.
pub const TAG_TOKENS: u32 = 6;

/// Within what a prompt may reuse another.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IsolationScope {
    /// Prompts are sent as they are.
    #[default]
    None,
    /// Nothing is shared with earlier runs.
    Run,
    /// A conversation reuses only its own history.
    Conversation,
    /// Nothing is reused.
    Request,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Isolation {
    pub scope: IsolationScope,
    /// The salt is new for each run, whatever its seed.
    pub salt: u64,
    /// Each pass over the input shares within itself what the input does, and nothing with another.
    #[serde(default)]
    pub separates_passes: bool,
    /// Each play of a conversation has a mark of its own after the system prompt, as benchmarks ask.
    #[serde(default)]
    pub marks_plays: bool,
}

/// One pass through a conversation and its sub-agents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Play {
    /// The main agent's id in the input.
    pub root_id: String,
    /// What a later pass adds to each id, such as `@2`.
    pub pass_suffix: String,
}

impl Play {
    pub(super) fn key(&self) -> u64 {
        xxh3_64([&*self.root_id, &self.pass_suffix].concat().as_bytes())
    }

    pub fn is_replay(&self) -> bool {
        !self.pass_suffix.is_empty()
    }
}

impl Isolation {
    /// Whether the requests of the first pass, or else those of the later ones, have tags.
    pub fn tags(&self, is_replay: bool) -> bool {
        self.scope != IsolationScope::None || (is_replay && self.separates_passes)
    }

    /// The tokens that are added to the messages of each request of this play.
    pub fn added_tokens(&self, play: &Play) -> u32 {
        TAG_TOKENS * (u32::from(self.tags(play.is_replay())) + u32::from(self.marks_plays))
    }

    /// Whether a conversation that is sent again can hit its earlier play.
    pub fn lets_replays_hit(&self) -> bool {
        matches!(self.scope, IsolationScope::None | IsolationScope::Run)
            && !self.separates_passes
            && !self.marks_plays
    }

    /// The keys are equal for requests that may share a prefix. Sub-agents share with their parent.
    pub(super) fn keys(&self, play: &Play, stream_id: &str, turn: u32) -> Option<[u64; 3]> {
        match self.scope {
            IsolationScope::None | IsolationScope::Run
                if self.separates_passes && play.is_replay() =>
            {
                Some([self.salt, xxh3_64(play.pass_suffix.as_bytes()), 0])
            }
            IsolationScope::None => None,
            IsolationScope::Run => Some([self.salt, 0, 0]),
            IsolationScope::Conversation => Some([self.salt, play.key(), 0]),
            IsolationScope::Request => {
                Some([self.salt, xxh3_64(stream_id.as_bytes()), turn.into()])
            }
        }
    }
}

pub fn tag_message(message: &mut Message, tag: &str) {
    match &mut message.content {
        Value::Array(parts) => parts.insert(0, json!({"type": "text", "text": tag})),
        content => prepend(content, tag),
    }
}

/// Puts the mark before the first of these messages that is the user's.
pub fn mark_question(messages: &mut [Message], mark: &str) {
    if let Some(question) = messages.iter_mut().find(|message| message.role == Role::User) {
        tag_message(question, mark);
    }
}

/// Some templates put the tools before the first message.
pub fn tag_tools(fields: &mut Map<String, Value>, tag: &str) {
    let first = fields.get_mut("tools").and_then(|tools| tools.pointer_mut("/0/function"));
    if let Some(function) = first.filter(|function| function.is_object()) {
        prepend(&mut function["description"], tag);
    }
}

fn prepend(text: &mut Value, tag: &str) {
    *text = format!("{tag}{}", text.as_str().unwrap_or("")).into();
}
