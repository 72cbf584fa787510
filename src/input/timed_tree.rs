//! Hanging a sub-agent on its parent, by when their requests were recorded.

use std::time::Duration;

use super::values::Schedule;
use crate::base::conversation::{Conversation, Turn};
use crate::base::tree::{Launch, SubAgent, TurnId};

/// One agent's turns, each with the moment at which it was sent, if that is known.
#[derive(Default)]
pub struct TimedStream {
    pub id: String,
    turns: Vec<Turn>,
    starts: Vec<Option<Duration>>,
    schedule: Schedule,
}

/// A tree that is being built, with the moments of each of its streams' turns.
pub struct TimedTree {
    pub tree: Conversation,
    starts: Vec<Vec<Option<Duration>>>,
}

impl TimedStream {
    /// `wait` is the recorded wait before the turn, where that is given in place of its start.
    pub fn push(&mut self, mut turn: Turn, start: Option<Duration>, wait: Option<Duration>) {
        turn.delay = self.schedule.next(start, wait, turn.recorded_latency);
        self.turns.push(turn);
        self.starts.push(start);
    }

    pub fn len(&self) -> usize {
        self.turns.len()
    }

    /// When its latest request ended.
    pub fn end(&self) -> Option<Duration> {
        Some((*self.starts.last()?)? + self.turns.last()?.recorded_latency.unwrap_or_default())
    }
}

impl TimedTree {
    pub fn new(main: TimedStream) -> Self {
        let tree = Conversation { id: main.id, turns: main.turns, ..Conversation::default() };
        Self { tree, starts: vec![main.starts] }
    }

    /// A session of an agent starts when a client is free, as those of one input may be weeks apart.
    pub fn without_start(mut self, id: String) -> Conversation {
        if let Some(first) = self.tree.turns.first_mut() {
            first.delay = None;
        }
        Conversation { id, ..self.tree }
    }

    /// The sub-agent hangs on the parent's last turn that began before it, and holds back the first
    /// that began after its end. Without times, it runs after the first `turns_before` of its parent's
    /// turns. Returns its stream's number, unless it or the parent has no turn.
    pub fn attach(
        &mut self,
        parent: usize,
        mut own: TimedStream,
        turns_before: usize,
    ) -> Option<usize> {
        let parent_starts = &self.starts[parent];
        let last_turn = parent_starts.len().checked_sub(1)?;
        let mut turn = turns_before.saturating_sub(1).min(last_turn);
        let mut overlaps = turns_before == 0;
        let mut join_turn = turn + 1;
        let end = own.end();
        own.turns.first_mut()?.delay = None;
        if let (Some(start), Some(_)) = (own.starts[0], parent_starts[0]) {
            turn = parent_starts.partition_point(|&own| own <= Some(start)).saturating_sub(1);
            let sent = parent_starts[turn].unwrap_or(start);
            let answered =
                sent + self.tree.stream(parent).turns[turn].recorded_latency.unwrap_or_default();
            overlaps = start < answered;
            own.turns[0].delay = Some(start.saturating_sub(if overlaps { sent } else { answered }));
            join_turn = parent_starts.partition_point(|&own| own < end).max(turn + 1);
        }
        let conversation = Conversation { id: own.id, turns: own.turns, ..Conversation::default() };
        let launch = Launch { parent: TurnId { stream: parent, turn }, overlaps };
        let join_turn = if join_turn <= last_turn { Some(join_turn) } else { None };
        self.tree.add_subagent(SubAgent { conversation, launch }, join_turn);
        self.starts.push(own.starts);
        Some(self.tree.subagents.len())
    }
}
