//! Replaying the requests against a cache that forgets nothing, and noting how far back each hit is.
//!
//! A request looks into the cache and takes its room when it is admitted.
//! Its prompt can be hit from its first token on, and its answer from its end, when it touches
//! both again.

use rayon::prelude::*;

use crate::prefix::{Path, Prefixes, ROOT};

#[derive(Clone, Copy)]
pub struct Visit {
    pub path: Path,
    pub sent: f64,
    pub admitted: f64,
    /// None if there is no sign that the server worked on it.
    pub computed: Option<f64>,
    pub ended: f64,
    /// The server turned it away, or never got it.
    pub was_refused: bool,
}

/// The prefix of a prompt that had been computed when it was sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    node: u32,
    pub tokens: u32,
    /// The part that was in an earlier prompt, and not only in an answer.
    pub prompted: u32,
    /// From the start of the prompt, in whole blocks.
    pub stretches: Vec<Stretch>,
}

/// Tokens that were last used together. The n-th is at a reuse distance of `before` + n.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    pub tokens: u32,
    pub before: u64,
    /// The GPU tier has been emptied since.
    pub is_flushed: bool,
}

/// In the order that they take when their times are equal.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReplayEvent {
    Computed,
    Ended,
    Sent,
    Admitted,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Held {
    No,
    AsAnswer,
    AsPrompt,
}

struct Recency<'a> {
    prefixes: &'a Prefixes,
    block_size: u32,
    held: Vec<Held>,
    /// The touch that each node was last part of, counted from 1.
    touched_by: Vec<u32>,
    touch_times: Vec<f64>,
    /// The tokens that each touch is still the latest for.
    room: Fenwick,
    total_room: i64,
}

pub fn replay(
    prefixes: &Prefixes,
    visits: &[Visit],
    block_size: u32,
    reset_at: Option<f64>,
) -> Vec<Reach> {
    let mut events = Vec::with_capacity(4 * visits.len());
    for (index, visit) in visits.iter().enumerate() {
        events.extend([
            (visit.sent, ReplayEvent::Sent, index),
            (visit.admitted, ReplayEvent::Admitted, index),
        ]);
        // A request can't hit itself, even where the clock gives its events one time.
        let later = |time: f64| time.max(visit.admitted.next_up());
        if let Some(computed) = visit.computed {
            events.extend([
                (later(computed), ReplayEvent::Computed, index),
                (later(visit.ended), ReplayEvent::Ended, index),
            ]);
        }
    }
    events.par_sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));

    let mut cache = Recency {
        prefixes,
        block_size,
        held: vec![Held::No; prefixes.nodes.len()],
        touched_by: vec![0; prefixes.nodes.len()],
        touch_times: Vec::new(),
        room: Fenwick(vec![0; 2 * visits.len() + 1]),
        total_room: 0,
    };
    let mut reaches = vec![Reach::default(); visits.len()];
    for (time, event, index) in events {
        let Visit { path, computed, .. } = visits[index];
        match event {
            ReplayEvent::Sent => reaches[index] = cache.reach(path.prompt),
            ReplayEvent::Admitted => {
                reaches[index].stretches =
                    cache.stretches(reaches[index].node, reset_at.filter(|&reset| reset <= time));
                computed.inspect(|_| cache.touch(path.prompt, time));
            }
            ReplayEvent::Computed => cache.hold(path.prompt, Held::AsPrompt),
            ReplayEvent::Ended => {
                cache.touch(path.answered, time);
                cache.hold(path.answered, Held::AsAnswer);
            }
        }
    }
    reaches
}

impl Recency<'_> {
    /// A block belongs to the node in which it ends.
    fn room_of(&self, node: u32) -> u32 {
        let blocks = |node| self.prefixes.length(node) / self.block_size;
        (blocks(node) - blocks(self.prefixes.nodes[node as usize].parent)) * self.block_size
    }

    fn hold(&mut self, end: u32, how: Held) {
        for node in self.prefixes.ancestry(end) {
            if self.held[node as usize] >= how {
                break;
            }
            self.held[node as usize] = how;
        }
    }

    fn touch(&mut self, end: u32, time: f64) {
        self.touch_times.push(time);
        let touch = self.touch_times.len() as u32;
        let path: Vec<u32> = self.prefixes.ancestry(end).collect();
        let mut whole = 0;
        for run in
            path.chunk_by(|a, b| self.touched_by[*a as usize] == self.touched_by[*b as usize])
        {
            let room: i64 = run.iter().map(|&node| i64::from(self.room_of(node))).sum();
            whole += room;
            match self.touched_by[run[0] as usize] {
                0 => self.total_room += room,
                earlier => self.room.add(earlier, -room),
            }
        }
        self.room.add(touch, whole);
        path.into_iter().for_each(|node| self.touched_by[node as usize] = touch);
    }

    /// Without its stretches.
    fn reach(&self, prompt: u32) -> Reach {
        let deepest = |from, how| {
            self.prefixes
                .ancestry(from)
                .find(|&node| self.held[node as usize] >= how)
                .unwrap_or(ROOT)
        };
        let node = deepest(prompt, Held::AsAnswer);
        let [tokens, prompted] =
            [node, deepest(node, Held::AsPrompt)].map(|node| self.prefixes.length(node));
        Reach { node, tokens, prompted, stretches: Vec::new() }
    }

    fn stretches(&self, end: u32, reset_at: Option<f64>) -> Vec<Stretch> {
        let mut held: Vec<u32> = self.prefixes.ancestry(end).collect();
        held.reverse();
        let touch_of = |node: &u32| self.touched_by[*node as usize];
        let stretch = |run: &[u32]| Stretch {
            tokens: run.iter().map(|&node| self.room_of(node)).sum(),
            // What is left of a touch is its tail, as any later use of it took the head too.
            before: (self.total_room - self.room.sum_through(touch_of(&run[0]))) as u64,
            is_flushed: reset_at
                .is_some_and(|reset| self.touch_times[touch_of(&run[0]) as usize - 1] < reset),
        };
        let stretches = held.chunk_by(|a, b| touch_of(a) == touch_of(b)).map(stretch);
        stretches.filter(|stretch| stretch.tokens > 0).collect()
    }
}

/// For each visit, the prefix that it shares with others sent before it, and with those sent before
/// its first token. A server that queues can use either.
pub fn shared_with_others(prefixes: &Prefixes, visits: &[Visit]) -> Vec<[u32; 2]> {
    let mut order: Vec<usize> =
        (0..visits.len()).filter(|&index| !visits[index].was_refused).collect();
    order.sort_by(|&a, &b| visits[a].sent.total_cmp(&visits[b].sent));
    // The first two visits through each node, of which one is not the visit that asks.
    let mut earliest = vec![[None::<u32>; 2]; prefixes.nodes.len()];
    for index in order {
        for node in prefixes.ancestry(visits[index].path.answered) {
            let Some(free) = earliest[node as usize].iter_mut().find(|visit| visit.is_none())
            else {
                break;
            };
            *free = Some(index as u32);
        }
    }
    let shared = |(index, visit): (usize, &Visit)| {
        [visit.sent, visit.computed.unwrap_or(visit.ended)].map(|deadline| {
            let is_in_time =
                |&other: &u32| other as usize != index && visits[other as usize].sent <= deadline;
            let is_shared = |node: &u32| earliest[*node as usize].iter().flatten().any(is_in_time);
            prefixes.length(prefixes.ancestry(visit.path.prompt).find(is_shared).unwrap_or(ROOT))
        })
    };
    visits.par_iter().enumerate().map(shared).collect()
}

/// Sums of a prefix of its places, which count from 1.
struct Fenwick(Vec<i64>);

impl Fenwick {
    fn add(&mut self, place: u32, amount: i64) {
        let mut at = place as usize;
        while let Some(sum) = self.0.get_mut(at) {
            *sum += amount;
            at += 1 << at.trailing_zeros();
        }
    }

    fn sum_through(&self, place: u32) -> i64 {
        let places =
            std::iter::successors(Some(place as usize), |at| Some(at & at.checked_sub(1)?));
        places.take_while(|&at| at > 0).map(|at| self.0[at]).sum()
    }
}
