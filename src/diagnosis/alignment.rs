//! Matching a request's messages with those of the request before it.
//!
//! The *earlier* groups are the previous request's without its instructions, and then its answer if
//! that was recorded. Its *tail* is what came after its last answer: the newest question or results.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

use super::messages::{
    Change, are_of_same_calls, change_between, is_pared_down, is_same, key_of, resemble, role_of,
};
use crate::base::conversation::Role;
use crate::base::logged_prompt::MessageGroup;

/// A group is compared with this many that it may have replaced, which keeps the time linear.
const MOST_CANDIDATES: usize = 32;

/// How a request follows from the one before it.
#[derive(Default)]
pub struct Step {
    pub relation: Relation,
    /// It starts with this many of the earlier groups, just as they were.
    pub kept: usize,
    pub rest: Vec<Part>,
    /// The positions of the earlier groups that it should have held.
    pub dropped: Vec<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Relation {
    /// It is a first request, or takes another course. Nothing that it changes is a fault.
    #[default]
    Departs,
    /// It goes on from a history that was summed up or cut back for good, which is no fault either.
    Compacts,
    /// It should have started with the whole of the earlier request.
    Continues,
}

#[derive(Clone)]
pub struct Part {
    pub group: MessageGroup,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    New,
    /// It is new, and stands among the older messages.
    Inserted,
    Earlier {
        position: usize,
        change: Change,
    },
}

pub struct Earlier<'a> {
    pub groups: &'a [MessageGroup],
    /// The number of groups that were in the prompt, and not its answer.
    pub num_prompted: usize,
    /// Whether the previous request was a compaction. One at every turn is a sliding window.
    pub was_compacted: bool,
    /// Whether the instructions have since grown by enough to hold a summary.
    pub may_be_summed_up: bool,
}

impl Earlier<'_> {
    fn tail(&self) -> Range<usize> {
        let prompt = &self.groups[..self.num_prompted];
        let last_answer = prompt.iter().rposition(|group| role_of(group) == Role::Assistant);
        last_answer.map_or(0, |position| position + 1)..self.num_prompted
    }
}

pub fn align(earlier: &Earlier, groups: &[MessageGroup]) -> Step {
    let kept = earlier.groups.iter().zip(groups).take_while(|(old, new)| is_same(old, new)).count();
    let tail = earlier.tail();
    let mut rest = Vec::new();
    for (group, position) in groups[kept..].iter().zip(match_up(earlier, kept, groups)) {
        let origin = match position {
            Some(position) => {
                Origin::Earlier { position, change: judge_change(earlier, position, group) }
            }
            None => Origin::New,
        };
        rest.push(Part { group: group.clone(), origin });
    }
    let mut is_held = vec![false; earlier.groups.len()];
    is_held[..kept].fill(true);
    for position in rest.iter().filter_map(position_of) {
        is_held[position] = true;
    }
    let is_old = |part: &Part| position_of(part).is_some_and(|position| position < tail.end);
    let last_old = rest.iter().rposition(is_old).unwrap_or(0);
    let is_before_tail = |position: usize| position < tail.start;
    let has_older_part = rest.iter().filter_map(position_of).any(is_before_tail);

    link_moved(earlier, &mut rest, &mut is_held);
    // An application may add a passing note to its newest question, and leave that out afterwards.
    let holds_tail = is_held[tail.clone()].contains(&true);
    let may_pass = |position: usize| {
        holds_tail && position >= tail.start && role_of(&earlier.groups[position]) != Role::Tool
    };
    let is_dropped = |&position: &usize| !is_held[position] && !may_pass(position);
    let dropped: Vec<usize> = (kept..tail.end).filter(is_dropped).collect();
    if has_older_part || !dropped.is_empty() {
        for part in rest[..last_old].iter_mut().filter(|part| part.origin == Origin::New) {
            part.origin = Origin::Inserted;
        }
    }

    let mut step = Step { relation: Relation::Continues, kept, rest, dropped };
    step.relation = relation(&step, earlier);
    if step.relation != Relation::Continues {
        step.forgive();
    }
    step
}

/// Finds a reminder that the application keeps at a fixed distance from the end of the history.
fn link_moved(earlier: &Earlier, rest: &mut [Part], is_held: &mut [bool]) {
    for position in 0..earlier.tail().start {
        let old = &earlier.groups[position];
        if is_held[position] || matches!(role_of(old), Role::Assistant | Role::Tool) {
            continue;
        }
        // The last group before the tail is an answer, so any other has a group after it.
        let is_alone = (position == 0 || is_held[position - 1]) && is_held[position + 1];
        if !is_alone {
            continue;
        }
        // The last part is the new question, whatever it looks like.
        let Some((_, candidates)) = rest.split_last_mut() else { return };
        let is_it = |part: &&mut Part| part.origin == Origin::New && resemble(old, &part.group);
        if let Some(part) = candidates.iter_mut().find(is_it) {
            let change = if is_same(old, &part.group) { Change::Moved } else { Change::Edit };
            part.origin = Origin::Earlier { position, change };
            is_held[position] = true;
        }
    }
}

fn position_of(part: &Part) -> Option<usize> {
    if let Origin::Earlier { position, .. } = part.origin { Some(position) } else { None }
}

/// Gives each group after the first `kept` the position of the earlier group that it stands for.
fn match_up(earlier: &Earlier, kept: usize, groups: &[MessageGroup]) -> Vec<Option<usize>> {
    let [old, new] = [&earlier.groups[kept..], &groups[kept..]];
    let mut positions = vec![None; new.len()];
    if old.is_empty() {
        return positions;
    }
    let mut input = InternedInput::default();
    input.update_before(old.iter().map(|group| key_of(group)));
    input.update_after(new.iter().map(|group| key_of(group)));
    let diff = Diff::compute(Algorithm::Myers, &input);
    let unchanged_old = (0..old.len()).filter(|&index| !diff.is_removed(index as u32));
    let unchanged_new = (0..new.len()).filter(|&index| !diff.is_added(index as u32));
    for (old_index, new_index) in unchanged_old.zip(unchanged_new) {
        positions[new_index] = Some(kept + old_index);
    }
    for hunk in diff.hunks() {
        let [removed, added] =
            [hunk.before, hunk.after].map(|own| own.start as usize..own.end as usize);
        let is_enclosed = removed.end < old.len();
        for (old_index, new_index) in edits(&old[removed.clone()], &new[added.clone()], is_enclosed)
        {
            positions[added.start + new_index] = Some(kept + removed.start + old_index);
        }
    }
    positions
}

/// Pairs the groups that took the place of others with those that they are edits of. A stretch is
/// enclosed if unchanged groups follow it.
fn edits(old: &[MessageGroup], new: &[MessageGroup], is_enclosed: bool) -> Vec<(usize, usize)> {
    let has_same_roles = old.iter().map(|own| role_of(own)).eq(new.iter().map(|own| role_of(own)));
    if is_enclosed && has_same_roles {
        return (0..old.len()).map(|index| (index, index)).collect();
    }
    // A summary of several messages may well start as the first of them did.
    let may_be_summary = is_enclosed && new.len() == 1;
    let mut pairs = Vec::new();
    let mut first_unpaired = 0;
    for (new_index, group) in new.iter().enumerate() {
        let is_edit = |&index: &usize| {
            are_of_same_calls(&old[index], group)
                || (!may_be_summary && resemble(&old[index], group))
        };
        if let Some(old_index) = (first_unpaired..old.len()).take(MOST_CANDIDATES).find(is_edit) {
            pairs.push((old_index, new_index));
            first_unpaired = old_index + 1;
        }
    }
    pairs
}

fn judge_change(earlier: &Earlier, position: usize, group: &MessageGroup) -> Change {
    let old = &earlier.groups[position];
    let change = change_between(old, group);
    let is_newest_question = earlier.tail().contains(&position) && role_of(old) != Role::Tool;
    match change {
        // The passing note was part of the question.
        Change::Edit if is_newest_question && is_pared_down(old, group) => Change::Harmless,
        // A server parses the model's call and writes it out again, so its spelling is not the model's.
        Change::KeyOrder if position >= earlier.num_prompted => Change::Harmless,
        _ => change,
    }
}

fn relation(step: &Step, earlier: &Earlier) -> Relation {
    let tail = earlier.tail();
    let is_answer = |part: &Part| role_of(&part.group) == Role::Assistant;
    // A question that was edited and has no answer yet is a second try at it.
    let takes_up_tail = |(index, part): (usize, &Part)| match part.origin {
        Origin::Earlier { position, change } if position >= tail.end => change < Change::Edit,
        Origin::Earlier { position, change } if position >= tail.start => {
            change < Change::Edit || step.rest[index..].iter().any(is_answer)
        }
        _ => false,
    };
    if step.kept <= tail.start && !step.rest.iter().enumerate().any(takes_up_tail) {
        return Relation::Departs;
    }

    let mut inserted = step.rest.iter().filter(|part| part.origin == Origin::Inserted);
    let num_dropped = step.dropped.len();
    if num_dropped > 0 && !earlier.was_compacted {
        let has_summary = earlier.may_be_summed_up || inserted.clone().next().is_some();
        // A sliding window drops about as much as each turn adds.
        let is_added = |part: &&Part| position_of(part).is_none_or(|position| position >= tail.end);
        let num_added = step.rest.iter().filter(is_added).count();
        if has_summary || (2 * num_dropped > earlier.num_prompted && num_dropped > 2 * num_added) {
            return Relation::Compacts;
        }
    }
    // No fix can move an answer or a tool's result.
    if inserted.any(|part| matches!(role_of(&part.group), Role::Assistant | Role::Tool)) {
        return Relation::Departs;
    }
    Relation::Continues
}

impl Step {
    /// Leaves only the links to groups that have not changed.
    fn forgive(&mut self) {
        self.dropped.clear();
        for part in &mut self.rest {
            if !matches!(part.origin, Origin::Earlier { change: Change::None, .. }) {
                part.origin = Origin::New;
            }
        }
    }

    /// Whether it holds nothing of the conversation so far.
    pub fn starts_afresh(&self) -> bool {
        self.relation == Relation::Departs && self.kept == 0
    }

    /// A first request as a step from one that has its first `kept` groups.
    pub fn after(&self, kept: usize) -> Self {
        Self { kept, rest: self.rest[kept..].to_vec(), ..Self::default() }
    }

    pub fn continues(&self) -> bool {
        self.relation == Relation::Continues
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::conversation::Message;

    fn group(role: Role, text: &str) -> MessageGroup {
        [Message::new(role, text)].into()
    }

    #[test]
    fn a_request_may_follow_one_that_ends_in_the_start_of_an_unrecorded_answer() {
        let question = group(Role::User, "Name a colour.");
        let first = [question.clone(), group(Role::Assistant, "The colour is")];
        let second = [
            question,
            group(Role::Assistant, "The colour is red."),
            group(Role::User, "Name another."),
        ];
        let earlier = Earlier {
            groups: &first,
            num_prompted: first.len(),
            was_compacted: false,
            may_be_summed_up: false,
        };
        let step = align(&earlier, &second);
        assert_eq!((step.kept, step.rest.len()), (1, 2));
    }
}
