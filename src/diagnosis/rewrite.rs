//! Making fixes to a stream's requests, without losing any of their text.
//!
//! Text that is taken from its place becomes a note after the newest message. It stays there in the
//! later requests, so that each of those starts with the whole of the one before it.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::alignment::{Origin, Part, Step};
use super::causes::Fix;
use super::changing_text::{ChangingText, Note, text_key};
use super::log::{Request, Stream};
use super::messages::{
    Change, is_same, joined_text, role_of, text_of, with_joined_text, with_paragraph,
};
use super::pattern::Pattern;
use super::tools::{ToolId, Tools};
use crate::base::conversation::{Conversation, Role, Turn};
use crate::base::logged_prompt::{LoggedPrompt, MessageGroup};

type Fields = Arc<Map<String, Value>>;

/// What the fixes need to know of all the requests.
pub struct Rewriter {
    pub tools: Tools,
    pub instructions: ChangingText,
    pub questions: ChangingText,
}

/// One of a request's groups, with what the fixes have made of it.
#[derive(Clone)]
struct FixedGroup {
    logged: MessageGroup,
    sent: MessageGroup,
    notes: Vec<Note>,
    /// Whether `sent` is an older form than the one that was logged.
    is_frozen: bool,
    /// Groups are ranked in the order in which they first appeared.
    rank: usize,
}

/// The messages of a stream's latest request, without its instructions.
struct History<'a> {
    fixes: &'a [Fix],
    /// These are in the logged order, and are followed by the answer once the request is made.
    groups: Vec<FixedGroup>,
    /// The application has dropped these.
    restored: Vec<FixedGroup>,
    next_rank: usize,
}

impl Rewriter {
    /// `position` is the stream's among all of them. Unless it `follows_tools`, a change of the tools
    /// alone is left out.
    pub fn rewrite(
        &self,
        stream: &Stream,
        position: usize,
        fixes: &[Fix],
        follows_tools: bool,
    ) -> Conversation {
        let mut history = History { fixes, groups: Vec::new(), restored: Vec::new(), next_rank: 0 };
        let mut turns = Vec::with_capacity(stream.requests.len());
        let mut previous_groups: Vec<MessageGroup> = Vec::new();
        let mut previous_fields: Option<(Fields, Vec<ToolId>)> = None;
        for (request, source) in stream.requests.iter().zip(&stream.source.turns) {
            let mut notes = Vec::new();
            let instructions = self.fixed_instructions(request, fixes, &mut notes);
            let tools = self.tools.fixed(&request.tools, position, fixes, &mut notes);
            history.take_step(&request.step, &mut notes);
            if turns.is_empty() && fixes.contains(&Fix::QuestionText) {
                history.steady_first_question(&self.questions, &mut notes);
            }
            history.add_notes(notes);
            let groups: Vec<MessageGroup> =
                instructions.into_iter().chain(history.to_send()).collect();
            history.add_answer(request);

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
                logged_prompt: Some(LoggedPrompt { kept, added: groups[kept..].to_vec(), fields }),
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

impl History<'_> {
    fn new_group(&mut self, logged: &MessageGroup) -> FixedGroup {
        self.next_rank += 1;
        FixedGroup {
            logged: logged.clone(),
            sent: logged.clone(),
            notes: Vec::new(),
            is_frozen: false,
            rank: self.next_rank,
        }
    }

    /// Moves on to the next request. The text of any edit that is undone goes to `notes`.
    fn take_step(&mut self, step: &Step, notes: &mut Vec<Note>) {
        let earlier = self.groups.split_off(step.kept);
        let earlier_at = |position: usize| earlier[position - step.kept].clone();
        if self.fixes.contains(&Fix::DroppedMessages) {
            self.restored.extend(step.dropped.iter().map(|&position| earlier_at(position)));
        }
        for Part { group, origin } in &step.rest {
            let fixed = match *origin {
                Origin::Earlier { position, change } => {
                    self.follow(earlier_at(position), group, change, notes)
                }
                Origin::New | Origin::Inserted => self.new_group(group),
            };
            self.groups.push(fixed);
        }

        // What was inserted goes after all the rest, and a fresh start keeps its own order.
        for (group, part) in self.groups[step.kept..].iter_mut().zip(&step.rest) {
            if part.origin == Origin::Inserted || !step.continues() {
                self.next_rank += 1;
                group.rank = self.next_rank;
            }
        }
        if !step.continues() {
            self.restored.clear();
        }
    }

    /// What becomes of a group that the application now sends as `logged`.
    fn follow(
        &self,
        mut group: FixedGroup,
        logged: &MessageGroup,
        change: Change,
        notes: &mut Vec<Note>,
    ) -> FixedGroup {
        let is_undone = change.fix().is_some_and(|fix| self.fixes.contains(&fix));
        if is_undone && change == Change::Edit {
            notes.extend(updates(&text_of(&group.logged), &text_of(logged), group.rank));
        }
        let is_as_before =
            change == Change::None || (change == Change::Harmless && group.is_frozen);
        if !is_as_before {
            group.is_frozen = is_undone;
        }
        if !is_as_before && !is_undone {
            let with_note = |sent: MessageGroup, note: &Note| with_paragraph(&sent, &note.text);
            group.sent = group.notes.iter().fold(logged.clone(), with_note);
        }
        group.logged = logged.clone();
        group
    }

    fn steady_first_question(&mut self, questions: &ChangingText, notes: &mut Vec<Note>) {
        let first = &mut self.groups[0];
        if let Some(text) = joined_text(&first.logged)
            && let Some(steadied) = questions.steadied(0, &text)
        {
            first.sent = with_joined_text(&first.logged, &steadied.text).into();
            first.is_frozen = true;
            notes.extend_from_slice(&steadied.notes);
        }
    }

    /// The groups in the order in which they are sent.
    fn in_order(&self) -> Vec<&FixedGroup> {
        let mut groups: Vec<&FixedGroup> = self.groups.iter().chain(&self.restored).collect();
        if self.fixes.contains(&Fix::DroppedMessages) || self.fixes.contains(&Fix::EditedMessages) {
            groups.sort_by_key(|group| group.rank);
        }
        groups
    }

    fn to_send(&self) -> Vec<MessageGroup> {
        self.in_order().into_iter().map(|group| group.sent.clone()).collect()
    }

    fn add_notes(&mut self, notes: Vec<Note>) {
        // A request may end with the start of its answer, which the model is to go on from.
        let is_prompt = |group: &FixedGroup| role_of(&group.sent) != Role::Assistant;
        let newest = self.groups.iter().rposition(is_prompt).unwrap_or(self.groups.len() - 1);
        for note in notes {
            let mut said = self.in_order().into_iter().flat_map(|group| &group.notes);
            let latest = said.rfind(|own| own.topic == note.topic);
            let is_said = latest.is_some_and(|own| own.text == note.text)
                || self.groups[newest].notes.iter().any(|own| own.text == note.text);
            if !is_said && !note.text.is_empty() {
                let group = &mut self.groups[newest];
                group.sent = with_paragraph(&group.sent, &note.text);
                group.notes.push(note);
            }
        }
    }

    fn add_answer(&mut self, request: &Request) {
        if let Some(answer) = &request.answer {
            let group = self.new_group(answer);
            self.groups.push(group);
        }
    }
}

/// The sentences that the new text of the message with this rank has, and the old one has not.
fn updates(old: &str, new: &str, rank: usize) -> Vec<Note> {
    let gaps =
        Pattern::of(old).shared_with(new).widened_to_sentences().gaps(new).unwrap_or_default();
    let passages = gaps.into_iter().map(|gap| new[gap].trim());
    let note = |passage: &str| {
        // Every message that is cut short gets the same mark, and one of those is enough.
        let topic = text_key(
            0,
            &if 2 * new.len() < old.len() { passage.to_owned() } else { rank.to_string() },
        );
        Note { topic, text: passage.into() }
    };
    passages.filter(|passage| !old.contains(passage)).map(note).collect()
}
