//! Evidence that an application changes the history that it sends.

use super::alignment::{Earlier, Origin, Part, Step};
use super::causes::{Cause, Fix};
use super::evidence::AllEvidence;
use super::example::{Example, common_start};
use super::log::Stream;
use super::messages::{Change, bytes_of, role_of, split_reasoning, text_of};
use crate::base::conversation::Role;
use crate::base::logged_prompt::MessageGroup;

/// A time or a counter changes a message's length by less than this.
const MOST_BYTES_OF_UPDATE: u64 = 32;

/// The first place at which a request has one kind of fault.
pub struct HistoryFault {
    fix: Fix,
    /// The position of `old` among the earlier groups.
    position: usize,
    old: MessageGroup,
    new: MessageGroup,
    lost_bytes: u64,
    /// Whether the request before it had changed a few words of the same message.
    keeps_changing: bool,
}

impl Change {
    pub fn fix(self) -> Option<Fix> {
        match self {
            Self::None | Self::Harmless | Self::Replaced => None,
            Self::KeyOrder => Some(Fix::MessageKeys),
            Self::Reasoning => Some(Fix::Reasoning),
            Self::Moved | Self::Edit => Some(Fix::EditedMessages),
        }
    }
}

pub fn faults_of(step: &Step, earlier: &Earlier, previous: Option<&Step>) -> Vec<HistoryFault> {
    let mut faults: Vec<HistoryFault> = Vec::new();
    let mut next_position = step.kept;
    for (index, Part { group, origin }) in step.rest.iter().enumerate() {
        let mut add = |fix: Fix, position: usize| {
            if faults.iter().any(|known| known.fix == fix) {
                return;
            }
            let old = earlier.groups[position].clone();
            // A message that has moved breaks the prefix where it stood, and another now stands there.
            let has_moved = position < next_position;
            let first_lost = if has_moved { 0 } else { index };
            let new = step.rest[first_lost].group.clone();
            let is_update = bytes_of(&old).abs_diff(bytes_of(group)) < MOST_BYTES_OF_UPDATE;
            let unharmed = match fix {
                Fix::EditedMessages => common_start(&text_of(&old), &text_of(&new)) as u64,
                _ => 0,
            };
            faults.push(HistoryFault {
                fix,
                position,
                old,
                new,
                lost_bytes: resent_bytes(&step.rest[first_lost..]).saturating_sub(unharmed),
                keeps_changing: is_update && previous.is_some_and(|own| has_edited(own, position)),
            });
        };
        match *origin {
            Origin::New => {}
            Origin::Inserted => {
                add(Fix::EditedMessages, next_position.min(earlier.groups.len() - 1))
            }
            Origin::Earlier { position, change } => {
                if let Some(&first) = step.dropped.first()
                    && first < position
                {
                    add(Fix::DroppedMessages, first);
                }
                if let Some(fix) = change.fix() {
                    add(fix, position);
                }
                next_position = next_position.max(position + 1);
            }
        }
    }
    faults
}

fn resent_bytes(parts: &[Part]) -> u64 {
    let resent = parts.iter().filter(|part| matches!(part.origin, Origin::Earlier { .. }));
    resent.map(|part| bytes_of(&part.group)).sum()
}

fn has_edited(step: &Step, position: usize) -> bool {
    let part = position.checked_sub(step.kept).and_then(|index| step.rest.get(index));
    part.is_some_and(|part| matches!(part.origin, Origin::Earlier { change: Change::Edit, .. }))
}

pub fn add_evidence(streams: &[Stream], all: &mut AllEvidence) {
    let mut num_changed_again = 0;
    for stream in streams {
        for (index, request) in stream.requests.iter().enumerate() {
            for fault in &request.faults {
                let [old, new] = [&fault.old, &fault.new];
                all.add(fault.fix, fault.lost_bytes, || {
                    let example = Example::new(
                        &fault.shown(old),
                        &fault.shown(new),
                        stream.request_id(index),
                    );
                    (fault.place(), example)
                });
                num_changed_again +=
                    usize::from(fault.fix == Fix::EditedMessages && fault.keeps_changing);
            }
        }
    }
    // Each message's first change looks like an edit, so not all of the changes can be repeated ones.
    if let Some(edits) = all.0.get_mut(&Fix::EditedMessages)
        && 3 * num_changed_again >= edits.requests
    {
        edits.cause = Cause::ChangingText;
    }
}

impl HistoryFault {
    fn place(&self) -> String {
        let message = match role_of(&self.old) {
            Role::System | Role::Developer => "a system message",
            Role::User => "a user's message",
            Role::Assistant if self.old[0].tool_calls.is_empty() => "an answer",
            Role::Assistant => "a tool call",
            Role::Tool => "a tool's result",
        };
        match self.fix {
            Fix::DroppedMessages if self.position == 0 => "the start of the history".to_owned(),
            Fix::DroppedMessages => format!("the history, from {message} on"),
            _ => format!("the history, in {message}"),
        }
    }

    fn shown(&self, group: &MessageGroup) -> String {
        if self.fix == Fix::Reasoning {
            return match split_reasoning(&group[0]) {
                (reasoning, text) if reasoning.is_empty() => text,
                (reasoning, text) => format!("(reasoning) {reasoning} {text}"),
            };
        }
        // What differs may lie outside the text, as an image does.
        if text_of(&self.old) == text_of(&self.new) {
            return serde_json::json!(group).to_string();
        }
        text_of(group).into_owned()
    }
}
