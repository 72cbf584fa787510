//! Conversations cut down to what vLLM's multi-turn script can run: text, a question and an
//! answer by turns, and nothing else.

use super::notes::{self, Notes};
use crate::base::conversation::{Conversation, Message, Role};

/// Returns None for a conversation with tools or images, which can't be left out without changing
/// its meaning.
pub fn make_plain(conversation: Conversation, notes: &mut Notes) -> Option<Conversation> {
    if !conversation.messages().all(is_only_text) {
        notes.add(notes::NOT_PLAIN);
        return None;
    }
    let mut turns = conversation.turns;
    // A last question without an answer is dropped, unless the conversation has no answers at all.
    if turns.iter().any(|turn| turn.answer.is_some()) {
        turns.pop_if(|turn| turn.answer.is_none());
    }
    let mut messages = Vec::new();
    for turn in &turns {
        let prompt_texts: Vec<_> = turn.prompt.iter().map(Message::text).collect();
        let answer = turn.answer.as_ref().map(Message::text).unwrap_or_default();
        messages.push(Message::new(Role::User, prompt_texts.join("\n\n")));
        messages.push(Message::new(Role::Assistant, answer));
    }
    Some(Conversation::from_messages(conversation.id, messages))
}

fn is_only_text(message: &Message) -> bool {
    message.role != Role::Tool && message.tool_calls.is_empty() && !message.has_media()
}
