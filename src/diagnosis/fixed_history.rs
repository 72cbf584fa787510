//! A stream's messages with the fixes made, from one request to the next.
//!
//! Text that is taken from its place becomes a note after the newest message. It stays there in the
//! later requests, so that each of those starts with the whole of the one before it.

use std::collections::{HashMap, HashSet};

use super::alignment::{Origin, Part, Relation, Step};
use super::causes::Fix;
use super::changing_text::{ChangingText, Note, text_key};
use super::messages::{Change, joined_text, role_of, text_of, with_joined_text, with_paragraphs};
use super::pattern::Pattern;
use crate::base::conversation::Role;
use crate::base::logged_prompt::MessageGroup;

/// This is the topic of a note that a later one has taken the place of.
const SUPERSEDED: u64 = 0;

/// One of a request's groups, with what the fixes have made of it.
#[derive(Clone)]
struct FixedGroup {
    /// The form that is kept, which has no notes.
    kept: MessageGroup,
    /// Whether that is another form than the one that was logged.
    is_frozen: bool,
    /// What the logged form says, and the kept one does not.
    owed: Vec<Note>,
    /// These follow it in `sent`.
    notes: Vec<Note>,
    sent: MessageGroup,
    /// Groups are ranked in the order in which they first appeared.
    rank: usize,
}

/// The messages of a stream's latest request, without its instructions.
pub struct FixedHistory<'a> {
    fixes: &'a [Fix],
    /// These are in the logged order, and are followed by the answer once the request is made.
    groups: Vec<FixedGroup>,
    /// The application has dropped these.
    restored: Vec<FixedGroup>,
    next_rank: usize,
}

impl FixedGroup {
    fn write_out(&mut self) {
        self.sent = with_paragraphs(&self.kept, self.notes.iter().map(|note| &*note.text));
    }
}

impl<'a> FixedHistory<'a> {
    pub fn new(fixes: &'a [Fix]) -> Self {
        Self { fixes, groups: Vec::new(), restored: Vec::new(), next_rank: 0 }
    }

    pub fn push(&mut self, logged: &MessageGroup) {
        self.next_rank += 1;
        self.groups.push(FixedGroup {
            kept: logged.clone(),
            is_frozen: false,
            owed: Vec::new(),
            notes: Vec::new(),
            sent: logged.clone(),
            rank: self.next_rank,
        });
    }

    /// Moves on to the next request.
    pub fn take_step(&mut self, step: &Step) {
        let earlier = self.groups.split_off(step.kept);
        let earlier_at = |position: usize| earlier[position - step.kept].clone();
        if self.fixes.contains(&Fix::DroppedMessages) {
            self.restored.extend(step.dropped.iter().map(|&position| earlier_at(position)));
        }
        for Part { group, origin } in &step.rest {
            match *origin {
                Origin::Earlier { position, change } => {
                    self.groups.push(self.follow(earlier_at(position), group, change));
                }
                Origin::New | Origin::Inserted => self.push(group),
            }
        }

        // What was inserted goes after all the rest, and a fresh start keeps its own order.
        for (group, part) in self.groups[step.kept..].iter_mut().zip(&step.rest) {
            if part.origin == Origin::Inserted || !step.continues() {
                self.next_rank += 1;
                group.rank = self.next_rank;
            }
        }
        if step.relation == Relation::Compacts || step.starts_afresh() {
            self.restored.clear();
        }
    }

    /// What becomes of a group that the application now sends as `logged`.
    fn follow(&self, mut group: FixedGroup, logged: &MessageGroup, change: Change) -> FixedGroup {
        if matches!(change, Change::None | Change::Moved)
            || (change == Change::Harmless && group.is_frozen)
        {
            return group;
        }
        group.is_frozen = change.fix().is_some_and(|fix| self.fixes.contains(&fix));
        if !group.is_frozen {
            group.kept = logged.clone();
            group.owed.clear();
            group.write_out();
        } else if change == Change::Edit {
            group.owed = updates(&text_of(&group.kept), &text_of(logged), group.rank);
        }
        group
    }

    pub fn steady_first_question(&mut self, questions: &ChangingText) {
        let first = &mut self.groups[0];
        if let Some(text) = joined_text(&first.kept)
            && let Some(steadied) = questions.steadied(0, &text)
        {
            first.owed.clone_from(&steadied.notes);
            first.kept = with_joined_text(&first.kept, &steadied.text).into();
            first.is_frozen = true;
            first.write_out();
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

    pub fn to_send(&self) -> Vec<MessageGroup> {
        self.in_order().into_iter().map(|group| group.sent.clone()).collect()
    }

    /// Sees to it that the latest note on each topic says what the logged request does. `due` has
    /// what was taken from its instructions and tools.
    pub fn update_notes(&mut self, mut due: Vec<Note>) {
        // Every message that is cut short gets the same mark, and one of those is enough.
        let mut texts = HashSet::new();
        let owed = self.in_order().into_iter().flat_map(|group| &group.owed);
        due.extend(owed.filter(|note| texts.insert(&note.text)).cloned());
        due.retain(|note| !note.text.is_empty());
        self.withdraw_notes(&due);

        let said = self.in_order().into_iter().flat_map(|group| &group.notes);
        let latest: HashMap<u64, &str> = said.map(|note| (note.topic, &*note.text)).collect();
        due.retain(|note| latest.get(&note.topic) != Some(&&*note.text));
        if due.is_empty() {
            return;
        }
        // A request may end with the start of its answer, which the model is to go on from.
        let is_prompt = |group: &FixedGroup| role_of(&group.kept) != Role::Assistant;
        let position = self.groups.iter().rposition(is_prompt).unwrap_or(self.groups.len() - 1);
        let newest = &mut self.groups[position];
        newest.notes.extend(due);
        newest.write_out();
    }

    /// No later note can say that a passage has gone, so its notes go too, though that breaks the prefix.
    /// If as many new topics come at the same time, the passages have only changed beyond recognition.
    fn withdraw_notes(&mut self, due: &[Note]) {
        let all = self.groups.iter().chain(&self.restored).flat_map(|group| &group.notes);
        let said: HashSet<u64> =
            all.filter(|note| !note.is_lasting).map(|note| note.topic).collect();
        let in_force: HashSet<u64> =
            due.iter().filter(|note| !note.is_lasting).map(|note| note.topic).collect();
        let are_superseded = in_force.len() >= said.len();
        for group in self.groups.iter_mut().chain(&mut self.restored) {
            let num_notes = group.notes.len();
            for note in group.notes.iter_mut().filter(|note| !note.is_lasting) {
                if are_superseded && !in_force.contains(&note.topic) {
                    *note = Note { topic: SUPERSEDED, is_lasting: true, ..note.clone() };
                }
            }
            group.notes.retain(|note| note.is_lasting || in_force.contains(&note.topic));
            if group.notes.len() < num_notes {
                group.write_out();
            }
        }
    }
}

/// The sentences that the new text of the message with this rank has, and the old one has not.
fn updates(old: &str, new: &str, rank: usize) -> Vec<Note> {
    let pattern = Pattern::of(old).shared_with(new).widened_to_sentences();
    let passages = pattern.gaps(new).into_iter().flatten().map(|gap| new[gap].trim());
    let added = Vec::from_iter(passages.filter(|passage| !old.contains(passage)));
    let topic = text_key(Fix::EditedMessages as u64, &rank.to_string());
    if added.is_empty() {
        Vec::new()
    } else {
        vec![Note { topic, text: added.join("\n").into(), is_lasting: false }]
    }
}
