//! Making a trace's messages acceptable to a chat template that demands alternating roles.
//!
//! A trace has a system message, and may have two messages in a row from one side. The blocks and
//! what they share stay as they are when such messages are merged.

use serde_json::Map;

use super::samples::{Sample, test_text};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::traced_prompt::TracedMessage;

/// A request with each order of roles that a trace may have. It is None if no trace has a history.
pub fn sample_of_roles(conversations: &[Conversation]) -> Option<Sample> {
    let turns = conversations.iter().flat_map(Conversation::all_turns);
    turns
        .flat_map(|turn| &turn.traced_prompt)
        .find(|traced| traced.kept + traced.added.len() > 1)?;
    let roles =
        [Role::System, Role::User, Role::User, Role::Assistant, Role::Assistant, Role::User];
    Some(Sample {
        fields: Map::new(),
        messages: roles.map(|role| Message::new(role, test_text())).into(),
        description: "the roles of a trace".into(),
        share: 1.0,
    })
}

/// Gives the system message to the user, and merges the neighbours that then have one role.
pub fn alternate_roles(stream: &mut Conversation) {
    // These are the latest prompt's messages as they were. None stands for a `--system-prompt`.
    let mut messages: Vec<Option<TracedMessage>> = Vec::new();
    let side = |message: &Option<TracedMessage>| Some(message.as_ref()?.role == Role::Assistant);
    for turn in &mut stream.turns {
        let Some(traced) = &mut turn.traced_prompt else { continue };
        let num_before =
            messages.chunk_by(|a, b| side(a) == side(b)).map(<[_]>::len).collect::<Vec<_>>();
        messages.truncate(traced.kept);
        if !turn.prompt.is_empty() {
            messages.push(None);
        }
        messages.extend(traced.added.drain(..).map(Some));

        let mut end = 0;
        let mut kept = 0;
        for (index, group) in messages.chunk_by(|a, b| side(a) == side(b)).enumerate() {
            end += group.len();
            if end <= traced.kept && num_before[index] == group.len() {
                kept += 1;
            } else if let Some(is_assistants) = side(&group[0]) {
                traced.added.push(TracedMessage {
                    role: if is_assistants { Role::Assistant } else { Role::User },
                    is_first_question: group.iter().flatten().any(|own| own.is_first_question),
                    is_answer: matches!(group, [Some(only)] if only.is_answer),
                    blocks: group.iter().flatten().flat_map(|own| own.blocks.iter()).collect(),
                });
            }
        }
        traced.kept = kept;
    }
}
