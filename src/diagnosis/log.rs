//! The input's requests, each beside the one that it should have extended.

use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Map, Value};

use super::alignment::{Earlier, Relation, Step, align};
use super::example::RequestId;
use super::history::{HistoryFault, faults_of};
use super::messages::bytes_of;
use super::tools::{ToolId, tool_ids};
use crate::base::conversation::{Conversation, Turn};
use crate::base::logged_prompt::{MessageGroup, into_groups};
use crate::workload::HistoryRule;

/// A time or a name never makes the instructions this much longer, and a summary does.
const SHORTEST_SUMMARY_BYTES: u64 = 100;

pub struct Stream<'a> {
    pub source: &'a Conversation,
    /// There is one for each of the source's turns.
    pub requests: Vec<Request>,
}

pub struct Request {
    pub fields: Arc<Map<String, Value>>,
    pub tools: Arc<[ToolId]>,
    pub instructions: Option<MessageGroup>,
    /// This gives its other messages.
    pub step: Step,
    pub answer: Option<MessageGroup>,
    pub faults: Vec<HistoryFault>,
    pub bytes: RequestBytes,
}

#[derive(Clone, Copy, Default)]
pub struct RequestBytes {
    pub tools: u64,
    pub instructions: u64,
    pub dialogue: u64,
}

impl RequestBytes {
    pub fn total(self) -> u64 {
        self.tools + self.instructions + self.dialogue
    }
}

pub fn streams_of(conversations: &[Conversation]) -> Vec<Stream<'_>> {
    let sources: Vec<&Conversation> =
        conversations.iter().flat_map(Conversation::streams).collect();
    sources.into_par_iter().map(Stream::of).collect()
}

impl<'a> Stream<'a> {
    fn of(source: &'a Conversation) -> Self {
        let mut requests: Vec<Request> = Vec::with_capacity(source.turns.len());
        let mut fields = Arc::new(source.fields.clone());
        let mut groups: Vec<MessageGroup> = Vec::new();
        let mut earlier_groups: Vec<MessageGroup> = Vec::new();
        // Each of the earlier groups has its size here.
        let mut sizes: Vec<u64> = Vec::new();
        for turn in &source.turns {
            let previous = requests.last();
            let previous_turn = requests.len().checked_sub(1).map(|index| &source.turns[index]);
            move_on(&mut groups, turn, previous_turn);
            if let Some(own) = turn.logged_prompt.as_ref().and_then(|logged| logged.fields.as_ref())
            {
                fields = own.clone();
            }
            let (tools, tool_bytes) = match previous {
                Some(own) if Arc::ptr_eq(&own.fields, &fields) => {
                    (own.tools.clone(), own.bytes.tools)
                }
                _ => tool_ids(&fields),
            };
            let (instructions, dialogue) = match &groups[..] {
                [first, rest @ ..] if first[0].is_instruction() && !rest.is_empty() => {
                    (Some(first.clone()), rest)
                }
                all => (None, all),
            };
            let instruction_bytes = instructions.as_deref().map_or(0, bytes_of);

            let num_prompted = earlier_groups.len();
            earlier_groups.extend(previous.and_then(|own| own.answer.clone()));
            sizes.extend(earlier_groups[num_prompted..].iter().map(|answer| bytes_of(answer)));
            let earlier = Earlier {
                groups: &earlier_groups,
                num_prompted,
                was_compacted: previous.is_some_and(Request::has_shortened_history),
                may_be_summed_up: previous.is_some_and(|own| {
                    instruction_bytes >= own.bytes.instructions + SHORTEST_SUMMARY_BYTES
                }),
            };
            let step = align(&earlier, dialogue);
            let faults = faults_of(&step, &earlier, previous.map(|own| &own.step));

            earlier_groups.truncate(step.kept);
            earlier_groups.extend_from_slice(&dialogue[step.kept..]);
            sizes.truncate(step.kept);
            sizes.extend(dialogue[step.kept..].iter().map(|group| bytes_of(group)));
            let bytes = RequestBytes {
                tools: tool_bytes,
                instructions: instruction_bytes,
                dialogue: sizes.iter().sum(),
            };
            requests.push(Request {
                fields: fields.clone(),
                tools,
                instructions,
                step,
                answer: answer_of(turn),
                faults,
                bytes,
            });
        }
        Self { source, requests }
    }

    /// The length of all its requests together.
    pub fn bytes(&self) -> u64 {
        self.requests.iter().map(|request| request.bytes.total()).sum()
    }

    pub fn request_id(&self, index: usize) -> RequestId<'a> {
        RequestId { stream: &self.source.id, index }
    }

    /// The request that the one at this index should have extended.
    pub fn extended_by(&self, index: usize) -> Option<&Request> {
        if self.requests[index].step.continues() { self.requests[..index].last() } else { None }
    }
}

impl Request {
    fn has_shortened_history(&self) -> bool {
        self.step.relation == Relation::Compacts || !self.step.dropped.is_empty()
    }
}

/// Turns the groups of the previous request into those of this turn's.
fn move_on(groups: &mut Vec<MessageGroup>, turn: &Turn, previous: Option<&Turn>) {
    if let Some(logged) = &turn.logged_prompt {
        groups.truncate(logged.kept);
        groups.extend_from_slice(&logged.added);
        return;
    }
    if let Some(previous) = previous {
        groups.push([HistoryRule::default().recorded_message(previous)].into());
    }
    groups.extend(into_groups(turn.prompt.clone()).into_iter().map(MessageGroup::from));
}

/// A dataset's reasoning is no part of its requests, and no application has dropped it.
fn answer_of(turn: &Turn) -> Option<MessageGroup> {
    let answer = turn.answer.as_ref()?;
    Some(match turn.logged_prompt {
        Some(_) => [answer.clone()].into(),
        None => [HistoryRule::default().recorded_message(turn)].into(),
    })
}
