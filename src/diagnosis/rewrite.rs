//! Making fixes to a stream's requests, without losing any of their text.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::causes::Fix;
use super::changing_text::{ChangingText, Note};
use super::fixed_history::FixedHistory;
use super::forks::Fork;
use super::log::{Request, Stream};
use super::messages::{is_same, joined_text, with_joined_text};
use super::tools::{Catalogue, ToolId, Tools};
use crate::base::conversation::{Conversation, Turn};
use crate::base::logged_prompt::{LoggedPrompt, MessageGroup};

type Fields = Arc<Map<String, Value>>;

/// What the fixes need to know of all the requests.
pub struct Rewriter {
    pub forks: Vec<Option<Fork>>,
    pub tools: Tools,
    pub instructions: ChangingText,
    pub questions: ChangingText,
}

/// One stream's requests with the fixes made, one after another.
struct FixedStream<'a> {
    rewriter: &'a Rewriter,
    fixes: &'a [Fix],
    history: FixedHistory<'a>,
    catalogue: Option<Catalogue>,
}

impl FixedStream<'_> {
    /// Gives the groups and the tools of the request at this index. A first request's groups are
    /// taken over from the stream that it forks from, as far as `shared`.
    fn next(
        &mut self,
        stream: &Stream,
        index: usize,
        shared: usize,
    ) -> (Vec<MessageGroup>, Vec<ToolId>) {
        let Self { rewriter, fixes, history, catalogue } = self;
        let request = &stream.requests[index];
        if fixes.contains(&Fix::ToolSet) && request.step.starts_afresh() {
            *catalogue = rewriter.tools.catalogue(&stream.requests[index..]);
        }
        let mut notes = Vec::new();
        let instructions = rewriter.fixed_instructions(request, fixes, &mut notes);
        let tools = rewriter.tools.fixed(&request.tools, catalogue.as_ref(), fixes, &mut notes);
        if index > 0 {
            history.take_step(&request.step);
        } else {
            history.take_step(&request.step.after(shared));
        }
        if index == 0 && shared == 0 && fixes.contains(&Fix::QuestionText) {
            history.steady_first_question(&rewriter.questions);
        }
        history.update_notes(notes);
        let groups = instructions.into_iter().chain(history.to_send()).collect();
        if let Some(answer) = &request.answer {
            history.push(answer);
        }
        (groups, tools)
    }

    /// Goes through the requests that lead up to the stream at this position, and returns how many of
    /// their groups its first request holds.
    fn catch_up(&mut self, streams: &[Stream], position: usize) -> usize {
        let forks = &self.rewriter.forks;
        let ancestors =
            Vec::from_iter(std::iter::successors(forks[position], |own| forks[own.stream]));
        let mut shared = 0;
        for fork in ancestors.into_iter().rev() {
            for index in 0..=fork.index {
                self.next(&streams[fork.stream], index, shared);
            }
            shared = fork.shared;
        }
        shared
    }
}

impl Rewriter {
    /// Unless it `follows_tools`, a change of the tools alone is left out.
    pub fn rewrite(
        &self,
        streams: &[Stream],
        position: usize,
        fixes: &[Fix],
        follows_tools: bool,
    ) -> Conversation {
        let stream = &streams[position];
        let history = FixedHistory::new(fixes);
        let mut fixed = FixedStream { rewriter: self, fixes, history, catalogue: None };
        let shared = fixed.catch_up(streams, position);
        let mut turns = Vec::with_capacity(stream.requests.len());
        let mut previous_groups: Vec<MessageGroup> = Vec::new();
        let mut previous_fields: Option<(Fields, Vec<ToolId>)> = None;
        for (index, (request, source)) in
            stream.requests.iter().zip(&stream.source.turns).enumerate()
        {
            let (groups, tools) = fixed.next(stream, index, shared);
            let is_as_before = previous_fields.as_ref().is_some_and(|(fields, own_tools)| {
                (*own_tools == tools || !follows_tools)
                    && are_alike_but_for_tools(fields, &request.fields)
            });
            let mut fields = None;
            let mut kept = 0;
            if is_as_before {
                let pairs = previous_groups.iter().zip(&groups[..groups.len() - 1]);
                kept = pairs.take_while(|(old, new)| is_same(old, new)).count();
            } else {
                fields = Some(self.fields_with(request, &tools));
            }
            turns.push(Turn {
                logged_prompt: Some(Box::new(LoggedPrompt {
                    kept,
                    added: groups[kept..].to_vec(),
                    fields,
                })),
                answer: request.answer.as_ref().map(|answer| answer[0].clone()),
                answer_tokens: source.answer_tokens,
                max_tokens: source.max_tokens,
                delay: source.delay,
                recorded_latency: source.recorded_latency,
                ..Turn::default()
            });
            previous_groups = groups;
            previous_fields = Some((request.fields.clone(), tools));
        }
        Conversation { id: stream.source.id.clone(), turns, ..Conversation::default() }
    }

    fn fixed_instructions(
        &self,
        request: &Request,
        fixes: &[Fix],
        notes: &mut Vec<Note>,
    ) -> Option<MessageGroup> {
        let logged = request.instructions.as_ref()?;
        if fixes.contains(&Fix::InstructionText)
            && let Some(text) = joined_text(logged)
            && let Some(steadied) = self.instructions.steadied(0, &text)
        {
            notes.extend_from_slice(&steadied.notes);
            let mut messages = with_joined_text(logged, &steadied.text);
            messages.retain(|message| !message.text().trim().is_empty());
            return if messages.is_empty() { None } else { Some(messages.into()) };
        }
        Some(logged.clone())
    }

    fn fields_with(&self, request: &Request, tools: &[ToolId]) -> Fields {
        if *request.tools == *tools {
            return request.fields.clone();
        }
        let others = request.fields.iter().filter(|(name, _)| *name != "tools");
        let mut fields: Map<String, Value> =
            others.map(|(name, value)| (name.clone(), value.clone())).collect();
        fields
            .insert("tools".into(), tools.iter().map(|&id| self.tools.value(id).clone()).collect());
        // A request that had no tools still may not call one.
        if request.tools.is_empty() {
            fields.insert("tool_choice".into(), "none".into());
        }
        fields.into()
    }
}

fn are_alike_but_for_tools(one: &Fields, other: &Fields) -> bool {
    let is_alike =
        |(name, value): (&String, &Value)| name == "tools" || other.get(name) == Some(value);
    Arc::ptr_eq(one, other)
        || (one.len() == other.len()
            && one.contains_key("tools") == other.contains_key("tools")
            && one.iter().all(is_alike))
}
