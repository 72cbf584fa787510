//! Replaying the requests against a cache that forgets nothing, and noting how far back each hit is.
//!
//! A request's prompt can be hit from its first token on, and its answer from its end.

use rayon::prelude::*;

use super::pool::{Pool, PoolLayout, Stretch};
use super::step_clock::{self, AnswerSpan};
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

/// Events at the same time take this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ReplayEvent {
    Computed,
    Ended,
    Sent,
    Admitted,
}

#[derive(Clone, Copy)]
struct TimedEvent {
    time: f64,
    event: ReplayEvent,
    /// The place of its visit.
    visit: u32,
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

/// Gives each visit's reach, in the visits' order.
pub fn replay(prefixes: &Prefixes, visits: &[Visit], layout: PoolLayout) -> Vec<Reach> {
    let events = events(visits);
    let spans = answer_spans(prefixes, visits, &events);
    let steps = step_clock::steps_at(events.iter().map(|event| event.time).collect(), &spans);
    let mut computed = ComputedNodes::new(prefixes);
    let mut pool = Pool::new(prefixes, layout, visits.len());
    let mut decoding =
        DecodingPrompts { prefixes, users: vec![0; prefixes.nodes.len()], tokens: 0 };
    let mut reaches = vec![Reach::default(); visits.len()];
    for (&TimedEvent { time, event, visit }, &step) in events.iter().zip(&steps) {
        let index = visit as usize;
        let visit = &visits[index];
        pool.advance_to(time, step);
        match event {
            ReplayEvent::Sent => reaches[index] = computed.reach(visit.path.prompt),
            ReplayEvent::Admitted => admit(&mut pool, visit, &mut reaches[index], layout),
            ReplayEvent::Computed => {
                computed.hold(visit.path.prompt, Held::AsPrompt);
                decoding.add(visit.path.prompt);
                reaches[index].decoding_room = decoding.tokens;
            }
            ReplayEvent::Ended => {
                computed.hold(visit.path.answered, Held::AsAnswer);
                pool.release(visit);
                decoding.remove(visit.path.prompt);
            }
        }
        if starts_answer(event, visit) {
            pool.start_answer(visit, step..steps[spans[index].last_event as usize]);
        }
    }
    reaches
}

fn events(visits: &[Visit]) -> Vec<TimedEvent> {
    let mut events = Vec::with_capacity(4 * visits.len());
    for (place, visit) in (0..).zip(visits) {
        let mut add = |time, event| events.push(TimedEvent { time, event, visit: place });
        add(visit.sent, ReplayEvent::Sent);
        add(visit.admitted, ReplayEvent::Admitted);
        if let Some(computed) = visit.computed {
            // A request can't hit itself, even where the clock gives its events one time.
            let computed = computed.max(visit.admitted.next_up());
            add(computed, ReplayEvent::Computed);
            add(visit.ended.max(computed), ReplayEvent::Ended);
        }
    }
    events.par_sort_unstable_by(|a, b| {
        a.time.total_cmp(&b.time).then((a.event, a.visit).cmp(&(b.event, b.visit)))
    });
    events
}

fn starts_answer(event: ReplayEvent, visit: &Visit) -> bool {
    let start = if visit.is_streamed { ReplayEvent::Computed } else { ReplayEvent::Admitted };
    event == start && visit.computed.is_some()
}

/// Gives a span for each visit. It is empty if the visit has no answer.
fn answer_spans(prefixes: &Prefixes, visits: &[Visit], events: &[TimedEvent]) -> Vec<AnswerSpan> {
    let mut spans = vec![AnswerSpan::default(); visits.len()];
    for (place, &TimedEvent { time, event, visit }) in (0..).zip(events) {
        let span = &mut spans[visit as usize];
        let visit = &visits[visit as usize];
        if starts_answer(event, visit) {
            let steps = visit.final_tokens.saturating_sub(prefixes.length(visit.path.prompt));
            *span = AnswerSpan { first_event: place, last_event: place, steps };
        } else if event == ReplayEvent::Ended {
            let start = events[span.first_event as usize].time;
            if span.steps > 0 && time - start > SHORTEST_PACED_MS {
                span.last_event = place;
            }
        }
    }
    spans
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
