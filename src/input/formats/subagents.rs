//! The key `subagents`, in the files that convbench itself writes.

use std::ops::Range;

use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::base::tree::{Launch, SubAgent, TurnId};
use crate::input::record::Record;
use crate::input::values::normalize_numbers;

/// Reads the turns of the main agent or of one sub-agent.
type ReadStream<'a> = &'a dyn Fn(&mut Record) -> Result<Conversation>;

pub fn read_tree(mut record: Record, read_stream: ReadStream) -> Result<Conversation> {
    let mut tree = read_stream(&mut record)?;
    // A delay is the wait after an answer, so the main agent's first turn has none.
    let start = record.seconds("start_sec")?;
    if let Some(first) = tree.turns.first_mut() {
        first.delay = start;
    }
    add_subagents(&mut tree, 0, &mut record, read_stream)?;
    Ok(tree)
}

fn add_subagents(
    tree: &mut Conversation,
    parent: usize,
    record: &mut Record,
    read_stream: ReadStream,
) -> Result<()> {
    for (index, item) in record.optional_list("subagents")?.into_iter().enumerate() {
        record
            .child(item)
            .and_then(|own| add_subagent(tree, parent, own, read_stream))
            .map_err(|error| error.at(format!("sub-agent {}", index + 1)))?;
    }
    Ok(())
}

fn add_subagent(
    tree: &mut Conversation,
    parent: usize,
    mut record: Record,
    read_stream: ReadStream,
) -> Result<()> {
    let num_turns = tree.stream(parent).turns.len();
    let Some(turn) = parent_turn(&mut record, "after_turn", 0..num_turns)? else {
        return Err(Error::input("`after_turn` is missing")
            .hint("give the number of the parent's turn whose answer starts it"));
    };
    let join_turn = parent_turn(&mut record, "before_turn", turn + 1..num_turns)?;
    let conversation = read_stream(&mut record)?;
    if conversation.turns.is_empty() {
        return Err(Error::input("it has no question"));
    }
    let overlaps = record.take("overlaps") == true;
    let launch = Launch { parent: TurnId { stream: parent, turn }, overlaps };
    tree.add_subagent(SubAgent { conversation, launch }, join_turn);
    add_subagents(tree, tree.subagents.len(), &mut record, read_stream)
}

/// Reads the number of a turn, which a file counts from 1, as an index within `allowed`.
fn parent_turn(record: &mut Record, key: &str, allowed: Range<usize>) -> Result<Option<usize>> {
    let value = record.take(key);
    if value.is_null() {
        return Ok(None);
    }
    let index = normalize_numbers(value.clone()).as_u64().and_then(|number| number.checked_sub(1));
    match index {
        Some(index) if allowed.contains(&(index as usize)) => Ok(Some(index as usize)),
        _ => Err(Error::input(format!(
            "`{key}` is {value}, and the parent has {}",
            counted(allowed.end, "turn")
        ))
        .hint("turns count from 1, and `before_turn` comes after `after_turn`")),
    }
}
