//! The audit of a run that has not happened: the input's own answers, one request at a time.

use super::{Cache, audit};
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::plan::Plan;
use crate::prefix::{Dialogue, Generated, PrefixBuilder, Prefixes};
use crate::records::{Record, Run};
use crate::workload::PLACEHOLDER;

/// `run` has its settings and no records.
pub fn forecast(
    mut run: Run,
    conversations: &[Conversation],
    builder: &PrefixBuilder,
    plan: &Plan,
    mut on_progress: impl FnMut(u64, u64),
) -> Cache {
    let dialogue = |index: usize| {
        let conversation = &conversations[index];
        Dialogue {
            id: conversation.id.clone(),
            conversation,
            answers: conversation.turns.iter().map(recorded).collect(),
        }
    };

    run.prefixes = Prefixes::trace(builder, conversations.len(), dialogue, |done, total| {
        on_progress(done, total);
        true
    });
    plan.rehearse(
        |number| conversations[number].turns.len() as u64,
        |number, turn| {
            let start = run.records.len() as f64;
            run.records.push(Record {
                conversation_id: conversations[number].id.clone(),
                turn: turn as u32,
                start_time_ms: Some(start),
                end_time_ms: start + 0.5,
                ..Record::default()
            });
        },
    );
    Cache { verdicts: Default::default(), ..audit(&run).0 }
}

/// A trace's hashes say nothing of its answers.
fn recorded(turn: &Turn) -> Option<Generated<'_>> {
    let missing = || Message::new(Role::Assistant, PLACEHOLDER);
    let in_history =
        Message { reasoning_content: None, ..turn.answer.clone().unwrap_or_else(missing) };
    turn.traced_prompt.is_none().then(|| Generated {
        content: in_history.text().into_owned().into(),
        reasoning: "",
        unseen_tokens: None,
        ended_by_itself: false,
        is_replaced: turn.recorded_tool_call().is_some(),
        in_history,
    })
}
