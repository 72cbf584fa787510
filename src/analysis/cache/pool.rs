//! A pool of blocks that never runs out, which tells how large a real pool must be to keep a block.
//!
//! A real pool takes the block that was released longest ago. So a block is still there if the pool
//! has room for it, for all that was released after it, and for all that running requests hold.
//! That sum is the block's reuse distance. It is the same whatever the pool's size.

use std::ops::Range;

use super::fenwick::Fenwick;
use super::granularity::Granularity;
use super::growth::{GrowingAnswer, Growth};
use super::stretch::Stretch;
use super::visit::Visit;
use crate::prefix::Prefixes;
use crate::records::Run;

/// This stands for the release of a node that is pinned, or has never been used.
const UNRELEASED: u32 = 0;

#[derive(Clone, Copy)]
pub struct PoolLayout {
    pub block_size: u32,
    /// Whether a partly filled block takes room. It does in a GPU, and is never copied from there.
    pub has_partial_blocks: bool,
    /// When the pool was emptied.
    pub reset_at: Option<f64>,
}

impl PoolLayout {
    pub fn of_gpu(run: &Run, granularity: Granularity) -> Self {
        let reset_at = run.info.cache.reset_at_ms;
        Self { block_size: granularity.step, has_partial_blocks: true, reset_at }
    }
}

pub struct Pool<'a> {
    prefixes: &'a Prefixes,
    layout: PoolLayout,
    now: f64,
    /// The number of running requests whose prompts hold each node.
    pins: Vec<u32>,
    /// The room of the nodes that are pinned.
    pinned: u64,
    /// The room that running requests share with no other: their answers and last partial blocks.
    unshared: u64,
    growth: Growth,
    /// Partial blocks that were released. They hold nothing reusable, and are taken first.
    empty: u64,
    /// The release that each node was last part of, counted from 1.
    released_by: Vec<u32>,
    release_times: Vec<f64>,
    /// The room that each release still takes.
    released: Fenwick,
}

impl<'a> Pool<'a> {
    pub fn new(prefixes: &'a Prefixes, layout: PoolLayout, num_visits: usize) -> Self {
        Self {
            prefixes,
            layout,
            now: 0.0,
            pins: vec![0; prefixes.nodes.len()],
            pinned: 0,
            unshared: 0,
            growth: Growth::default(),
            empty: 0,
            released_by: vec![UNRELEASED; prefixes.nodes.len()],
            release_times: Vec::new(),
            released: Fenwick::new(num_visits),
        }
    }

    pub fn advance_to(&mut self, time: f64, step: f64) {
        let grown = self.growth.until(step);
        self.unshared += grown;
        self.empty = self.empty.saturating_sub(grown);
        self.now = time;
    }

    /// The stretches of the prefix that ends at this node, in whole blocks.
    pub fn stretches(&self, end: u32) -> Vec<Stretch> {
        // These are the tokens of each release, from the prefix's end upwards.
        let mut releases: Vec<(u32, u32)> = Vec::new();
        for node in self.prefixes.ancestry(end) {
            match releases.last_mut() {
                Some((release, tokens)) if *release == self.release_of(node) => {
                    *tokens += self.room_of(node);
                }
                _ => releases.push((self.release_of(node), self.room_of(node))),
            }
        }
        releases.retain(|&(_, tokens)| tokens > 0);
        releases.iter().rev().map(|&(release, tokens)| self.stretch(tokens, release)).collect()
    }

    /// A request releases its tail first, and any later use of its prefix takes the head. So the
    /// stretch is the youngest part of what is left of its release.
    fn stretch(&self, tokens: u32, release: u32) -> Stretch {
        if release == UNRELEASED {
            return Stretch { tokens, before: 0, idle_ms: 0.0, is_flushed: false };
        }
        let released_at = self.release_times[release as usize - 1];
        let in_use = self.pinned + self.unshared + self.empty;
        let since = released_at..self.now.next_up();
        Stretch {
            tokens,
            before: in_use.saturating_add_signed(self.released.sum_after(release)),
            idle_ms: (self.now - released_at) as f32,
            is_flushed: self.layout.reset_at.is_some_and(|reset| since.contains(&reset)),
        }
    }

    /// Leaves the tokens from `hit` to the node's end where they are, though the next request pins
    /// the node. The server computes that part afresh, in other blocks.
    pub fn abandon(&mut self, node: u32, hit: u32) {
        let unused = self.whole_blocks(self.prefixes.length(node)).saturating_sub(hit);
        if self.release_of(node) != UNRELEASED {
            self.released.add(self.release_of(node), unused.into());
        }
    }

    /// Pins the request's prompt, of which `hit` tokens were in the pool already.
    pub fn admit(&mut self, visit: &Visit, hit: u32) {
        for node in self.prefixes.ancestry(visit.path.prompt) {
            if self.pins[node as usize] == 0 {
                self.move_node(node, UNRELEASED);
                self.pinned += u64::from(self.room_of(node));
            }
            self.pins[node as usize] += 1;
        }
        let prompt = self.prefixes.length(visit.path.prompt);
        self.empty = self.empty.saturating_sub(self.room_for(prompt).saturating_sub(hit).into());
        self.unshared += u64::from(self.partial_block(prompt));
    }

    /// The answer comes during these steps of the engine.
    pub fn start_answer(&mut self, visit: &Visit, steps: Range<f64>) {
        let prompt = self.prefixes.length(visit.path.prompt);
        self.growth.start(GrowingAnswer {
            first_token: prompt,
            last_token: visit.final_tokens,
            first_step: steps.start,
            last_step: steps.end,
            room: self.room_for(prompt),
            final_room: self.room_for(visit.final_tokens),
            block_size: self.layout.block_size,
        });
    }

    pub fn release(&mut self, visit: &Visit) {
        let prompt = self.prefixes.length(visit.path.prompt);
        let unshared = self.room_for(visit.final_tokens).saturating_sub(self.whole_blocks(prompt));
        self.unshared = self.unshared.saturating_sub(unshared.into());
        self.empty += u64::from(self.partial_block(visit.final_tokens));
        for node in self.prefixes.ancestry(visit.path.prompt) {
            self.pins[node as usize] -= 1;
            if self.pins[node as usize] == 0 {
                self.pinned -= u64::from(self.room_of(node));
            }
        }

        self.release_times.push(self.now);
        let release = self.release_times.len() as u32;
        let mut room = 0;
        for node in self.prefixes.ancestry(visit.path.answered) {
            if self.pins[node as usize] > 0 {
                break;
            }
            self.move_node(node, release);
            room += i64::from(self.room_of(node));
        }
        // The answer takes the room of the server's tokens, however many its text spells.
        let spelled = self.whole_blocks(self.prefixes.length(visit.path.answered));
        room += i64::from(self.whole_blocks(visit.final_tokens)) - i64::from(spelled);
        self.released.add(release, room);
    }

    /// Takes the node out of its release, and marks it as part of another.
    fn move_node(&mut self, node: u32, release: u32) {
        let earlier = std::mem::replace(&mut self.released_by[node as usize], release);
        let room = self.room_of(node);
        if earlier != UNRELEASED && room > 0 {
            self.released.add(earlier, -i64::from(room));
        }
    }

    fn release_of(&self, node: u32) -> u32 {
        self.released_by[node as usize]
    }

    /// A block belongs to the node in which it ends.
    fn room_of(&self, node: u32) -> u32 {
        let parent = self.prefixes.nodes[node as usize].parent;
        self.whole_blocks(self.prefixes.length(node))
            - self.whole_blocks(self.prefixes.length(parent))
    }

    fn room_for(&self, tokens: u32) -> u32 {
        self.whole_blocks(tokens).saturating_add(self.partial_block(tokens))
    }

    fn whole_blocks(&self, tokens: u32) -> u32 {
        tokens - tokens % self.layout.block_size
    }

    fn partial_block(&self, tokens: u32) -> u32 {
        let PoolLayout { block_size, has_partial_blocks, .. } = self.layout;
        if has_partial_blocks && !tokens.is_multiple_of(block_size) { block_size } else { 0 }
    }
}
