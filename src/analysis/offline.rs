//! A run that has not happened: the input's requests one at a time, with the input's own answers.

use std::time::Duration;

use rayon::prelude::*;

use crate::base::clock::millis;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::tree::TurnId;
use crate::plan::{ClaimedTurn, Plan, recorded_times};
use crate::prefix::{
    BATCH_SIZE, Dialogue, Generated, PrefixBuilder, Prefixes, PromptRenderer, TurnTokens,
    traced_text,
};
use crate::records::{Record, RecordTable};
use crate::workload::Play;

/// Each request takes this long, so that none overlaps another.
const STEP_MS: f64 = 1e-3;

pub fn prefixes_of(
    conversations: &[Conversation],
    renderer: &PromptRenderer,
    mut on_progress: impl FnMut(u64, u64),
) -> Prefixes {
    let mut builder = PrefixBuilder::default();
    for (number, batch) in conversations.chunks(BATCH_SIZE).enumerate() {
        on_progress((number * BATCH_SIZE) as u64, conversations.len() as u64);
        let batch: Vec<&Conversation> = batch.iter().flat_map(Conversation::streams).collect();
        let tokenized: Vec<Vec<TurnTokens>> =
            batch.par_iter().map(|stream| tokenize(stream, renderer)).collect();
        for (conversation, turns) in batch.iter().zip(tokenized) {
            builder.add(&conversation.id, turns);
        }
    }
    builder.finish(renderer, false)
}

/// The records of a closed loop that never waits.
pub fn records_by_plan(conversations: &[Conversation], plan: &Plan) -> RecordTable {
    let mut records = RecordTable::default();
    let outline_of = |number: usize| conversations[number].outline();
    plan.rehearse_order(outline_of, |ClaimedTurn { conversation, turn }| {
        let start_ms = 2.0 * STEP_MS * records.len() as f64;
        records.push(record(&conversations[conversation], turn, start_ms));
        true
    });
    records
}

/// The records of the requests at their recorded times. It is None unless the input has times.
pub fn records_as_recorded(conversations: &[Conversation]) -> Option<RecordTable> {
    let mut requests: Vec<(Duration, &Conversation, TurnId)> = Vec::new();
    for tree in conversations {
        let start = tree.start()?;
        for (turn, time) in recorded_times(tree) {
            requests.push((start.saturating_add(time), tree, turn));
        }
    }
    requests.sort_by_key(|(time, ..)| *time);
    let (origin, ..) = *requests.first()?;
    let mut records = RecordTable::default();
    let mut earliest_ms = 0.0;
    for (time, tree, turn) in requests {
        let start_ms = millis(time - origin).max(earliest_ms);
        records.push(record(tree, turn, start_ms));
        earliest_ms = start_ms + 2.0 * STEP_MS;
    }
    Some(records)
}

fn record(tree: &Conversation, turn: TurnId, start_ms: f64) -> Record {
    Record {
        conversation_id: tree.stream(turn.stream).id.clone(),
        parent_conversation_id: if turn.stream > 0 { Some(tree.id.clone()) } else { None },
        turn: turn.turn as u32 + 1,
        start_time_ms: Some(start_ms),
        end_time_ms: start_ms + STEP_MS,
        ..Record::default()
    }
}

pub fn tokenize(stream: &Conversation, renderer: &PromptRenderer) -> Vec<TurnTokens> {
    renderer.tokenize(&dialogue(stream, &Play::default(), renderer))
}

pub fn dialogue<'a>(
    stream: &'a Conversation,
    play: &'a Play,
    renderer: &PromptRenderer,
) -> Dialogue<'a> {
    let turns = &stream.turns;
    let answers = (0..turns.len())
        .map(|index| as_generated(&turns[index], turns.get(index + 1), renderer))
        .collect();
    Dialogue { id: &stream.id, play, conversation: stream, answers }
}

/// The server is taken to give the recorded answer. Most traces say nothing of theirs.
fn as_generated<'a>(
    turn: &'a Turn,
    next: Option<&Turn>,
    renderer: &PromptRenderer,
) -> Option<Generated<'a>> {
    let message = if turn.traced_prompt.is_some() {
        Message::new(Role::Assistant, traced_text(next?.traced_answer()?))
    } else {
        renderer.history_rule.recorded_message(turn)
    };
    let mut generated = Generated {
        content: message.text().into_owned().into(),
        reasoning: "",
        unseen_tokens: None,
        ended_by_itself: false,
        is_tool_call: false,
        is_recorded: false,
        has_substitute: false,
        message,
    };
    // A log shows both what the model generated and what the application sent back of it.
    if let (Some(_), Some(answer)) = (&turn.logged_prompt, &turn.answer) {
        let sent_back = next.and_then(|next| next.new_messages().next());
        generated.is_recorded =
            sent_back.is_some_and(|own| own.text().trim() == generated.content.trim());
        generated.reasoning = answer.reasoning_content.as_deref().unwrap_or("").trim();
        if !generated.reasoning.is_empty() {
            generated.unseen_tokens = renderer.tokens.count(&turn.answer_text()?);
            generated.message = answer.clone();
        }
    }
    Some(generated)
}
