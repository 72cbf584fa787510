//! Making each request of a trace or a log a conversation by itself, so that it can be saved.
//!
//! Such a request may rewrite its history, which a conversation's later turn cannot.

use serde_json::{Map, Value};

use super::synthesizer::Synthesizer;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::logged_prompt::MessageGroup;

/// The latest request of a stream.
#[derive(Default)]
struct WholeRequest {
    groups: Vec<MessageGroup>,
    fields: Map<String, Value>,
}

/// Any other conversation is returned as it is. The requests are made one at a time, as their text
/// can be large. A trace needs a synthesizer.
pub fn standalone_requests(
    conversation: Conversation,
    synthesizer: Option<&Synthesizer>,
) -> Box<dyn Iterator<Item = Conversation> + '_> {
    if !conversation.is_traced() && !conversation.is_logged() {
        return Box::new(std::iter::once(conversation));
    }
    Box::new(conversation.into_streams().flat_map(move |Conversation { id, turns, .. }| {
        let mut request = WholeRequest::default();
        let is_single = turns.len() == 1;
        turns.into_iter().enumerate().map(move |(index, turn)| {
            let own_id = if is_single { id.clone() } else { format!("{id}/{}", index + 1) };
            request.move_on(&turn, synthesizer);
            request.to_conversation(own_id, turn, synthesizer)
        })
    }))
}

impl WholeRequest {
    fn move_on(&mut self, turn: &Turn, synthesizer: Option<&Synthesizer>) {
        if let Some(logged) = &turn.logged_prompt {
            self.groups.truncate(logged.kept);
            self.groups.extend_from_slice(&logged.added);
        }
        if let Some(fields) = turn.new_fields() {
            self.fields.clone_from(fields);
        }
        if let (Some(traced), Some(synthesizer)) = (&turn.traced_prompt, synthesizer) {
            self.groups.truncate(traced.kept);
            if !turn.prompt.is_empty() {
                self.groups.push(turn.prompt.as_slice().into());
            }
            for message in &traced.added {
                self.groups.push([synthesizer.message(message)].into());
            }
        }
    }

    fn to_conversation(
        &self,
        id: String,
        turn: Turn,
        synthesizer: Option<&Synthesizer>,
    ) -> Conversation {
        let mut own = Turn {
            prompt: self.groups.concat(),
            answer: turn.answer,
            generated_tokens: turn.generated_tokens,
            ..Turn::default()
        };
        if turn.logged_prompt.is_some() {
            own.answer_tokens = turn.answer_tokens;
        } else if let (None, Some(tokens), Some(synthesizer)) =
            (&own.answer, turn.answer_tokens, synthesizer)
        {
            own.answer = Some(Message::new(Role::Assistant, synthesizer.text([(0, tokens)])));
        }
        let mut fields = self.fields.clone();
        if let Some(limit) = turn.max_tokens {
            fields.insert("max_tokens".into(), limit.into());
        }
        Conversation { id, turns: vec![own], fields, ..Conversation::default() }
    }
}
