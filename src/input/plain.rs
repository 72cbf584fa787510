//! Conversations cut down to what vLLM's multi-turn script can run: text, a question and an
//! answer by turns, and nothing else.

use super::notes::{self, Notes};
use crate::base::conversation::{Conversation, Message, Role};

/// None if it has tools or images, which can't be left out without changing its meaning.
pub fn make_plain(conversation: Conversation, notes: &mut Notes) -> Option<Conversation> {
    let is_text = |message: &Message| {
        let mut parts = message.content.as_array().into_iter().flatten();
        message.tool_calls.is_empty()
            && message.role != Role::Tool
            && parts.all(|part| part["text"].is_string())
    };
    if !conversation.messages().all(is_text) {
        notes.add(notes::NOT_PLAIN);
        return None;
    }
    let mut turns = conversation.turns;
    if turns.iter().any(|turn| turn.answer.is_some()) {
        turns.pop_if(|turn| turn.answer.is_none());
    }
    let pairs = turns.iter().flat_map(|turn| {
        let question = turn.prompt.iter().map(Message::text).collect::<Vec<_>>().join("\n\n");
        let answer = turn.answer.as_ref().map(Message::text).unwrap_or_default();
        [Message::new(Role::User, question), Message::new(Role::Assistant, answer)]
    });
    Some(Conversation::from_messages(conversation.id, pairs.collect()))
}
