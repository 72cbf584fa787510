//! Telling apart the agents whose requests a trace lists as if they were one agent's.
//!
//! A request extends the stream whose latest request is a whole prefix of it. Any other starts a new
//! stream. If the stream that it forked from never goes on, the fork was only that agent editing its
//! own context, and the two are joined again.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::blocks::BlockTree;
use super::record::Request;

/// AgentX takes a fork for a new session if it comes after this long a pause, and also keeps under
/// half of the context.
const LONGEST_EDIT_PAUSE: Duration = Duration::from_secs(3600);

/// Requests are known by their indices.
#[derive(Default)]
struct Stream {
    /// It is empty once the stream has been joined to another.
    requests: Vec<usize>,
    /// The latest request that has hashes.
    tail: Option<usize>,
    fork: Option<Fork>,
}

#[derive(Clone, Copy)]
struct Fork {
    from: usize,
    shared_blocks: usize,
}

struct Splitter<'a> {
    requests: &'a [Request],
    blocks: &'a BlockTree,
    streams: Vec<Stream>,
}

/// Returns the indices of each stream's requests. The main stream is first, and has the first request.
pub fn split(requests: &[Request], blocks: &BlockTree) -> Vec<Vec<usize>> {
    let mut splitter = Splitter { requests, blocks, streams: vec![Stream::default()] };
    for index in 0..requests.len() {
        splitter.add(index);
    }
    splitter.join_edited_contexts();
    let mut streams: Vec<Vec<usize>> =
        splitter.streams.into_iter().map(|own| own.requests).collect();
    streams.retain(|stream| !stream.is_empty());
    for stream in &mut streams {
        stream.sort_unstable();
    }
    streams
}

/// Whether the first request shares nothing with any other, as a call for a title does.
pub fn opens_with_aside(requests: &[Request], blocks: &BlockTree) -> bool {
    let [first, rest @ ..] = requests else { return false };
    !rest.is_empty() && rest.iter().all(|other| blocks.shared(first.hashes, other.hashes) == 0)
}

impl Splitter<'_> {
    fn add(&mut self, index: usize) {
        let request = &self.requests[index];
        // Neither says anything of whose context is whose.
        if request.hashes.len == 0 || (index == 0 && opens_with_aside(self.requests, self.blocks)) {
            self.streams[0].requests.push(index);
            return;
        }
        // The longest tail that the request extends, and the tail that it shares the most with.
        let mut extended = None;
        let mut closest = None;
        for (number, stream) in self.streams.iter().enumerate() {
            let Some(tail) = stream.tail else { continue };
            let length = self.requests[tail].hashes.len;
            let shared = self.shared(tail, index);
            if shared == length && self.may_follow(tail, index) {
                extended = extended.max(Some((length, Reverse(number))));
            }
            if shared > 0 {
                closest = closest.max(Some((shared, length, Reverse(number), tail)));
            }
        }
        let number = match extended {
            Some((_, Reverse(number))) => number,
            None if self.streams[0].tail.is_none() => 0,
            None => {
                let fork = closest.map(|(shared_blocks, _, _, from)| Fork { from, shared_blocks });
                self.streams.push(Stream { fork, ..Stream::default() });
                self.streams.len() - 1
            }
        };
        self.streams[number].requests.push(index);
        self.streams[number].tail = Some(index);
    }

    fn join_edited_contexts(&mut self) {
        let mut forked_from: BTreeSet<usize> =
            self.streams.iter().filter_map(|stream| Some(stream.fork?.from)).collect();
        while let Some(tail) = forked_from.pop_first() {
            let Some(owner) = self.streams.iter().position(|stream| stream.tail == Some(tail))
            else {
                continue;
            };
            let forks: Vec<usize> = (owner + 1..self.streams.len())
                .filter(|&number| self.streams[number].fork.is_some_and(|fork| fork.from == tail))
                .collect();
            let rank = |&number: &usize| Some((self.edit_depth(tail, number)?, Reverse(number)));
            let Some((_, Reverse(sequel))) = forks.iter().filter_map(rank).max() else { continue };
            let sequel = std::mem::take(&mut self.streams[sequel]);
            self.streams[owner].requests.extend(sequel.requests);
            self.streams[owner].tail = sequel.tail;

            // One of the other forks may be where the context goes on after its next edit.
            let Some(new_tail) = sequel.tail else { continue };
            for number in forks {
                let Some(&first) = self.streams[number].requests.first() else { continue };
                let shared_blocks = self.shared(new_tail, first);
                if shared_blocks > 0 {
                    self.streams[number].fork = Some(Fork { from: new_tail, shared_blocks });
                    forked_from.insert(new_tail);
                }
            }
        }
    }

    /// The blocks that a stream keeps of the `tail` that it forked from, if it can be its sequel.
    fn edit_depth(&self, tail: usize, stream: usize) -> Option<usize> {
        let first = self.streams[stream].requests[0];
        let kept = self.streams[stream].fork?.shared_blocks;
        let pause = self.requests[first].start.saturating_sub(self.requests[tail].end());
        let is_new_session =
            pause > LONGEST_EDIT_PAUSE && 2 * kept < self.requests[tail].hashes.len;
        if self.may_follow(tail, first) && !is_new_session { Some(kept) } else { None }
    }

    /// One agent has one request in flight, and keeps to one model.
    fn may_follow(&self, earlier: usize, later: usize) -> bool {
        let earlier = &self.requests[earlier];
        let later = &self.requests[later];
        earlier.end() <= later.start && earlier.model == later.model
    }

    fn shared(&self, one: usize, other: usize) -> usize {
        self.blocks.shared(self.requests[one].hashes, self.requests[other].hashes)
    }
}
