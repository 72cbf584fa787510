//! Replaying the requests against a cache that forgets nothing, and noting how far back each hit is.
//!
//! A request's prompt can be hit from its first token on, and its answer from its end.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::events::{ReplayEvent, TimedEvent};
use super::pool::{Pool, PoolLayout};
use super::step_clock::{PacedAnswer, StepClock};
use super::stretch::Stretch;
use super::visit::Visit;
use crate::prefix::{Prefixes, ROOT};

/// An answer that came faster than this came all at once, and shows nothing of the engine's pace.
const SHORTEST_PACED_MS: f64 = 1.0;

/// The prefix of a prompt that had been computed when it was sent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    node: u32,
    pub tokens: u32,
    /// The part that was in an earlier prompt, and not only in an answer.
    pub prompted: u32,
    /// Where the prefix was when the request was admitted, from its start and in whole blocks.
    pub stretches: Vec<Stretch>,
    /// The room that the prompts of all decoding requests took at this one's first token.
    pub decoding_room: u64,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Held {
    No,
    AsAnswer,
    AsPrompt,
}

/// Which nodes the server has computed.
pub struct ComputedNodes<'a> {
    prefixes: &'a Prefixes,
    held: Vec<Held>,
}

/// The prompts of the requests between their first token and their end. Those are sure to be in the
/// pool together, whenever they were admitted.
struct DecodingPrompts<'a> {
    prefixes: &'a Prefixes,
    /// The number of those prompts that hold each node.
    users: Vec<u32>,
    tokens: u64,
}

/// The server's state. Beyond that of each node, it holds only the visits in flight.
struct Replay<'a> {
    prefixes: &'a Prefixes,
    layout: PoolLayout,
    clock: StepClock,
    computed: ComputedNodes<'a>,
    pool: Pool<'a>,
    decoding: DecodingPrompts<'a>,
    /// The visits that have been sent, each by its next event.
    in_flight: BTreeMap<TimedEvent, Box<(Visit, Reach)>>,
}

/// Replays the visits of the records at these indexes, and calls `on_reach` with each as it ends.
pub fn replay(
    prefixes: &Prefixes,
    indexes: impl IntoIterator<Item = usize>,
    visit_at: impl Fn(usize) -> Visit,
    layout: PoolLayout,
    mut on_reach: impl FnMut(usize, &Visit, Reach),
) {
    let mut sends = Vec::new();
    let mut answers = Vec::new();
    for index in indexes {
        let visit = visit_at(index);
        sends.push(TimedEvent::first_of(index as u32, &visit));
        answers.extend(paced_answer(prefixes, &visit));
    }
    sends.par_sort_unstable();
    let order: Vec<u32> = sends.iter().map(|send| send.index).collect();
    drop(sends);

    let mut replay = Replay {
        prefixes,
        layout,
        clock: StepClock::fitted_to(answers),
        computed: ComputedNodes::new(prefixes),
        pool: Pool::new(prefixes, layout, order.len()),
        decoding: DecodingPrompts { prefixes, users: vec![0; prefixes.nodes.len()], tokens: 0 },
        in_flight: BTreeMap::new(),
    };
    for index in order {
        let visit = visit_at(index as usize);
        let send = TimedEvent::first_of(index, &visit);
        replay.in_flight.insert(send, Box::new((visit, Reach::default())));
        replay.play_while(|event| event <= send, &mut on_reach);
    }
    replay.play_while(|_| true, &mut on_reach);
}

impl Replay<'_> {
    fn play_while(
        &mut self,
        is_due: impl Fn(TimedEvent) -> bool,
        on_reach: &mut impl FnMut(usize, &Visit, Reach),
    ) {
        while let Some(first) = self.in_flight.first_entry()
            && is_due(*first.key())
        {
            let (event, mut flight) = first.remove_entry();
            let (visit, reach) = &mut *flight;
            self.play(event, visit, reach);
            if let Some(next) = event.next(visit) {
                self.in_flight.insert(next, flight);
            } else {
                on_reach(event.index as usize, visit, std::mem::take(reach));
            }
        }
    }

    fn play(
        &mut self,
        TimedEvent { time, event, .. }: TimedEvent,
        visit: &Visit,
        reach: &mut Reach,
    ) {
        let step = self.clock.steps_at(time);
        self.pool.advance_to(time, step);
        match event {
            ReplayEvent::Sent => *reach = self.computed.reach(visit.path.prompt),
            ReplayEvent::Admitted => admit(&mut self.pool, visit, reach, self.layout),
            ReplayEvent::Computed => {
                self.computed.hold(visit.path.prompt, Held::AsPrompt);
                self.decoding.add(visit.path.prompt);
                reach.decoding_room = self.decoding.tokens;
            }
            ReplayEvent::Ended => {
                self.computed.hold(visit.path.answered, Held::AsAnswer);
                self.pool.release(visit);
                self.decoding.remove(visit.path.prompt);
            }
        }
        if event == ReplayEvent::start_of_answer(visit) && visit.computed.is_some() {
            let answer = paced_answer(self.prefixes, visit);
            let last_step = answer.map_or(step, |answer| self.clock.steps_at(answer.to_ms));
            self.pool.start_answer(visit, step..last_step);
        }
    }
}

/// It is None if the visit has no answer, or one that shows nothing of the engine's pace.
fn paced_answer(prefixes: &Prefixes, visit: &Visit) -> Option<PacedAnswer> {
    let from_ms = ReplayEvent::start_of_answer(visit).time_in(visit)?;
    let to_ms = ReplayEvent::Ended.time_in(visit)?;
    let steps = visit.final_tokens.saturating_sub(prefixes.length(visit.path.prompt));
    let is_paced = steps > 0 && to_ms - from_ms > SHORTEST_PACED_MS;
    if is_paced { Some(PacedAnswer { from_ms, to_ms, steps }) } else { None }
}

fn admit(pool: &mut Pool, visit: &Visit, reach: &mut Reach, layout: PoolLayout) {
    reach.stretches = pool.stretches(reach.node);
    if visit.computed.is_none() {
        return;
    }
    let hit = visit.hit.unwrap_or(reach.tokens);
    // A model may spell an answer in other tokens than its tokenizer does. The next turn then hits
    // the prompt and not the answer, whose blocks stay in the pool.
    if hit.saturating_add(layout.block_size) > reach.prompted {
        pool.abandon(reach.node, hit);
    }
    pool.admit(visit, hit);
}

impl<'a> ComputedNodes<'a> {
    pub fn new(prefixes: &'a Prefixes) -> Self {
        Self { prefixes, held: vec![Held::No; prefixes.nodes.len()] }
    }

    pub fn hold(&mut self, end: u32, how: Held) {
        for node in self.prefixes.ancestry(end) {
            if self.held[node as usize] >= how {
                break;
            }
            self.held[node as usize] = how;
        }
    }

    pub fn reach(&self, prompt: u32) -> Reach {
        let node = self.deepest(prompt, Held::AsAnswer);
        Reach {
            node,
            tokens: self.prefixes.length(node),
            prompted: self.prefixes.length(self.deepest(node, Held::AsPrompt)),
            ..Reach::default()
        }
    }

    fn deepest(&self, end: u32, how: Held) -> u32 {
        self.prefixes.ancestry(end).find(|&node| self.held[node as usize] >= how).unwrap_or(ROOT)
    }
}

impl DecodingPrompts<'_> {
    fn add(&mut self, prompt: u32) {
        for node in self.prefixes.ancestry(prompt) {
            if self.users[node as usize] == 0 {
                self.tokens += u64::from(self.prefixes.own_tokens(node));
            }
            self.users[node as usize] += 1;
        }
    }

    fn remove(&mut self, prompt: u32) {
        for node in self.prefixes.ancestry(prompt) {
            self.users[node as usize] -= 1;
            if self.users[node as usize] == 0 {
                self.tokens -= u64::from(self.prefixes.own_tokens(node));
            }
        }
    }
}
