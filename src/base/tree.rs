//! A conversation with sub-agents is a tree of *streams*, each of which has its own history.
//!
//! Stream 0 is the main agent, and stream n is the n-th sub-agent. A parent comes before its
//! sub-agents. Streams and turns both count from 0 here.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::conversation::{Conversation, Turn};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TurnId {
    pub stream: usize,
    pub turn: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubAgent {
    /// It has no sub-agents in it, since the main conversation lists those of every depth.
    pub conversation: Conversation,
    pub launch: Launch,
}

/// What starts a sub-agent. The delay of its first turn counts from that moment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub parent: TurnId,
    /// It starts when the parent's turn is sent, and not when that is answered.
    pub overlaps: bool,
}

/// One turn is held back until a turn of another stream has ended, or that stream has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Join {
    pub held: TurnId,
    pub awaited: TurnId,
}

/// A conversation without its text, which is all that decides when its turns are due.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub streams: Vec<StreamOutline>,
    /// They are sorted.
    pub joins: Vec<Join>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StreamOutline {
    pub id: String,
    /// A stream without one starts with the conversation.
    pub launch: Option<Launch>,
    /// Each turn has the recorded wait before it.
    pub delays: Vec<Option<Duration>>,
    /// A phase may play only some of the turns.
    pub to_send: Range<usize>,
    /// If the conversation is taken up part of the way in, this is the wait before the next turn.
    pub resume_wait: Option<Duration>,
}

/// How a conversation is taken up part of the way in.
#[derive(Clone, Debug)]
pub struct Entry {
    pub streams: Vec<StreamEntry>,
    /// The time from the conversation's previous request to the moment of the entry.
    pub since_previous: Duration,
    /// The time from that moment to its next request.
    pub until_next: Duration,
}

#[derive(Clone, Debug)]
pub struct StreamEntry {
    /// These turns are sent unmeasured, to fill the cache. The earlier ones are skipped.
    pub primed: Range<usize>,
    /// The wait from the conversation's first measured request to this stream's.
    pub wait: Option<Duration>,
}

impl Conversation {
    pub fn num_streams(&self) -> usize {
        1 + self.subagents.len()
    }

    pub fn stream(&self, stream: usize) -> &Conversation {
        if stream == 0 { self } else { &self.subagents[stream - 1].conversation }
    }

    pub fn stream_mut(&mut self, stream: usize) -> &mut Conversation {
        if stream == 0 { self } else { &mut self.subagents[stream - 1].conversation }
    }

    pub fn streams(&self) -> impl Iterator<Item = &Conversation> {
        (0..self.num_streams()).map(|stream| self.stream(stream))
    }

    pub fn turn(&self, id: TurnId) -> &Turn {
        &self.stream(id.stream).turns[id.turn]
    }

    /// The turns of all the streams.
    pub fn all_turns(&self) -> impl Iterator<Item = &Turn> {
        self.streams().flat_map(|stream| &stream.turns)
    }

    pub fn all_turns_mut(&mut self) -> impl Iterator<Item = &mut Turn> {
        let of_subagents = self.subagents.iter_mut().flat_map(|own| &mut own.conversation.turns);
        self.turns.iter_mut().chain(of_subagents)
    }

    pub fn num_turns(&self) -> u64 {
        self.streams().map(|stream| stream.turns.len() as u64).sum()
    }

    /// Adds a sub-agent. Unless it stays in the background, it holds back its parent's `join_turn`.
    pub fn add_subagent(&mut self, subagent: SubAgent, join_turn: Option<usize>) {
        if let Some(turn) = join_turn
            && let Some(last) = subagent.conversation.turns.len().checked_sub(1)
        {
            let held = TurnId { stream: subagent.launch.parent.stream, turn };
            self.joins
                .push(Join { held, awaited: TurnId { stream: self.num_streams(), turn: last } });
        }
        self.subagents.push(subagent);
    }

    /// Each stream becomes a conversation by itself.
    pub fn into_streams(mut self) -> impl Iterator<Item = Conversation> {
        self.joins.clear();
        let subagents = std::mem::take(&mut self.subagents);
        std::iter::once(self).chain(subagents.into_iter().map(|own| own.conversation))
    }

    /// Mends the tree after its streams were cut short. A sub-agent goes if it has no turn left, or if
    /// the turn that launches it has gone. A join on a turn that has gone awaits the stream's last.
    /// Returns the sub-agents that went.
    pub fn prune(&mut self) -> Vec<Conversation> {
        let mut removed = Vec::new();
        let mut new_numbers = vec![Some(0)];
        for mut subagent in std::mem::take(&mut self.subagents) {
            let launching = subagent.launch.parent;
            match new_numbers[launching.stream] {
                Some(parent)
                    if launching.turn < self.stream(parent).turns.len()
                        && !subagent.conversation.turns.is_empty() =>
                {
                    subagent.launch.parent.stream = parent;
                    new_numbers.push(Some(self.num_streams()));
                    self.subagents.push(subagent);
                }
                _ => {
                    new_numbers.push(None);
                    removed.push(subagent.conversation);
                }
            }
        }
        for Join { held, awaited } in std::mem::take(&mut self.joins) {
            if let Some(holder) = new_numbers[held.stream]
                && let Some(stream) = new_numbers[awaited.stream]
                && held.turn < self.stream(holder).turns.len()
                && let Some(last) = self.stream(stream).turns.len().checked_sub(1)
            {
                let awaited = TurnId { stream, turn: awaited.turn.min(last) };
                self.joins.push(Join { held: TurnId { stream: holder, ..held }, awaited });
            }
        }
        removed
    }

    /// The number of turns that are never sent if this one fails: the rest of its stream, and the
    /// sub-agents that those would have launched.
    pub fn turns_lost_with(&self, failed: TurnId) -> u64 {
        let mut lost = self.stream(failed.stream).turns.len() - failed.turn - 1;
        let mut is_unlaunched = vec![false];
        for SubAgent { conversation, launch } in &self.subagents {
            let first_lost = failed.turn + usize::from(launch.overlaps);
            let is_lost = is_unlaunched[launch.parent.stream]
                || (launch.parent.stream == failed.stream && launch.parent.turn >= first_lost);
            if is_lost {
                lost += conversation.turns.len();
            }
            is_unlaunched.push(is_lost);
        }
        lost as u64
    }

    pub fn outline(&self) -> Outline {
        let launches = self.subagents.iter().map(|subagent| Some(subagent.launch));
        let mut streams = Vec::with_capacity(self.num_streams());
        for (stream, launch) in self.streams().zip(std::iter::once(None).chain(launches)) {
            streams.push(StreamOutline {
                id: stream.id.clone(),
                launch,
                delays: stream.turns.iter().map(|turn| turn.delay).collect(),
                to_send: 0..stream.turns.len(),
                resume_wait: None,
            });
        }
        let mut joins = self.joins.clone();
        joins.sort();
        Outline { streams, joins }
    }
}

impl Outline {
    pub fn turns_to_send(&self) -> u64 {
        self.streams.iter().map(|stream| stream.to_send.len() as u64).sum()
    }

    /// Leaves out the turn that a warm-up step has sent.
    pub fn skip_first_turn(&mut self) {
        self.streams[0].to_send.start = 1;
    }

    /// Leaves only these turns of each stream, and no stream waits for another.
    pub fn keep_only(&mut self, turns_of: impl Fn(usize) -> Range<usize>) {
        self.joins.clear();
        for (number, stream) in self.streams.iter_mut().enumerate() {
            stream.launch = None;
            stream.to_send = turns_of(number);
        }
    }
}

impl Entry {
    /// The entry after a conversation's end, which leaves only its last prompt in the cache.
    pub fn after_end(tree: &Conversation, since_previous: Duration) -> Self {
        let mut streams = Vec::new();
        for (number, stream) in tree.streams().enumerate() {
            let end = stream.turns.len();
            let start = if number == 0 { end - 1 } else { end };
            streams.push(StreamEntry { primed: start..end, wait: None });
        }
        Self { streams, since_previous, until_next: Duration::ZERO }
    }

    pub fn primed_turns(&self, stream: usize) -> Range<usize> {
        self.streams[stream].primed.clone()
    }

    pub fn num_primed(&self) -> u64 {
        self.streams.iter().map(|stream| stream.primed.len() as u64).sum()
    }

    /// Leaves the turns that are to be measured.
    pub fn resume(&self, outline: &mut Outline) {
        for (stream, entry) in outline.streams.iter_mut().zip(&self.streams) {
            stream.to_send.start = entry.primed.end;
            stream.resume_wait = entry.wait;
        }
    }
}
