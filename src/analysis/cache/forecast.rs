//! The audit of a run that has not happened: the input's own answers, one request at a time.

use rayon::prelude::*;

use super::audit::audit;
use super::summary::Cache;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::plan::{ClaimedTurn, Plan};
use crate::prefix::{
    BATCH_SIZE, Dialogue, Generated, PrefixBuilder, PromptRenderer, TurnTokens, traced_text,
};
use crate::records::{Record, Run};
use crate::workload::Play;

/// `run` has its settings and no records.
pub fn forecast(
    mut run: Run,
    conversations: &[Conversation],
    renderer: &PromptRenderer,
    plan: &Plan,
    mut on_progress: impl FnMut(u64, u64),
) -> Cache {
    let mut builder = PrefixBuilder::default();
    for (number, batch) in conversations.chunks(BATCH_SIZE).enumerate() {
        on_progress((number * BATCH_SIZE) as u64, conversations.len() as u64);
        let batch: Vec<&Conversation> = batch.iter().flat_map(Conversation::streams).collect();
        let tokenized: Vec<Vec<TurnTokens>> =
            batch.par_iter().map(|conversation| tokenize(conversation, renderer)).collect();
        for (conversation, turns) in batch.iter().zip(tokenized) {
            builder.add(&conversation.id, turns);
        }
    }
    run.prefixes = Some(builder.finish(renderer, false));

    let outline_of = |number: usize| conversations[number].outline();
    plan.rehearse_order(outline_of, |ClaimedTurn { conversation, turn }| {
        let start = run.records.len() as f64;
        run.records.push(Record {
            conversation_id: conversations[conversation].stream(turn.stream).id.clone(),
            turn: turn.turn as u32 + 1,
            start_time_ms: Some(start),
            end_time_ms: start + 0.5,
            ..Record::default()
        });
        true
    });
    Cache { verdicts: Default::default(), ..audit(&run).0 }
}

fn tokenize(conversation: &Conversation, renderer: &PromptRenderer) -> Vec<TurnTokens> {
    let turns = &conversation.turns;
    let answers = (0..turns.len())
        .map(|index| as_generated(&turns[index], turns.get(index + 1), renderer))
        .collect();
    renderer.tokenize(&Dialogue {
        id: &conversation.id,
        play: &Play::default(),
        conversation,
        answers,
    })
}

/// The server is taken to give the recorded answer. Most traces say nothing of theirs.
fn as_generated(
    turn: &Turn,
    next: Option<&Turn>,
    renderer: &PromptRenderer,
) -> Option<Generated<'static>> {
    let message = if turn.traced_prompt.is_some() {
        Message::new(Role::Assistant, traced_text(next?.traced_answer()?))
    } else {
        renderer.history_rule.recorded_message(turn)
    };
    Some(Generated {
        content: message.text().into_owned().into(),
        reasoning: "",
        unseen_tokens: None,
        ended_by_itself: false,
        is_tool_call: false,
        is_recorded: false,
        has_substitute: false,
        message,
    })
}
