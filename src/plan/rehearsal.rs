//! Plays a plan without a server, on virtual time.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use super::client_queue::{ClaimedTurn, ClientQueue};
use super::counters::{Counters, Stage};
use super::pacing::Pacing;
use super::phase::Plan;
use super::spread::Spread;
use crate::base::clock::Time;
use crate::base::tree::Outline;

/// What stands in for the server's reply to a turn.
#[derive(Clone, Copy)]
pub struct Reply {
    pub latency: Duration,
    pub is_answer: bool,
}

enum Event {
    /// The client may have a turn to send.
    Wake,
    TurnEnded {
        stream: usize,
        is_answered: bool,
    },
}

/// The events to come, each with its client. Those of one moment keep the order that they came in.
#[derive(Default)]
struct Agenda {
    events: BTreeMap<(Time, u64), (usize, Event)>,
    num_added: u64,
}

impl Agenda {
    fn add(&mut self, time: Time, client: usize, event: Event) {
        self.events.insert((time, self.num_added), (client, event));
        self.num_added += 1;
    }
}

impl Plan {
    /// How many requests the phase will send if none fails and all take equally long. Returns
    /// `None` if that depends on how fast the server is.
    pub fn expected_requests(&self, outline_of: impl Fn(usize) -> Outline) -> Option<u64> {
        if self.duration.is_some() {
            return None;
        }
        if self.repeat.is_some() {
            return self.max_requests;
        }
        let mut requests = 0;
        self.rehearse_order(outline_of, |_| {
            requests += 1;
            true
        });
        Some(requests)
    }

    /// Calls `send` for each request, in the order of a closed loop that never waits and whose
    /// requests all take equally long. `send` returns whether the request succeeds.
    pub fn rehearse_order(
        &self,
        outline_of: impl Fn(usize) -> Outline,
        mut send: impl FnMut(ClaimedTurn) -> bool,
    ) {
        let plan = Self {
            open_loop: None,
            duration: None,
            ramp_up: Duration::ZERO,
            pacing: Pacing::default(),
            spread: Spread::default(),
            ..*self
        };
        plan.rehearse(&[], outline_of, |turn, _| Reply {
            latency: Duration::from_secs(1),
            is_answer: send(turn),
        });
    }

    /// Calls `send` with each turn and the time at which it is due, and returns the phase's length.
    /// An open loop is played without its limits, and `trace_starts` are as for its timetable.
    pub fn rehearse(
        &self,
        trace_starts: &[Duration],
        outline_of: impl Fn(usize) -> Outline,
        mut send: impl FnMut(ClaimedTurn, Duration) -> Reply,
    ) -> Duration {
        let origin = Time::default();
        let counters = Counters::default();
        counters.begin(self);
        let mut starts = self.client_starts(trace_starts).enumerate();
        let mut agenda = Agenda::default();
        // Each client that has work left has its queue, and the time at which it is to wake.
        let mut clients: BTreeMap<usize, (ClientQueue, Option<Time>)> = BTreeMap::new();
        let mut next_start = starts.next();
        let mut last_end = origin;
        loop {
            let next_event = agenda.events.first_key_value().map(|((time, _), _)| *time);
            if let Some((client, start)) = next_start
                && counters.stage() == Stage::Open
                && next_event.is_none_or(|time| origin + start <= time)
            {
                let queue = ClientQueue::new(client, origin + start, self, &counters);
                clients.insert(client, (queue, None));
                agenda.add(origin + start, client, Event::Wake);
                next_start = starts.next();
                continue;
            }
            let Some(((now, _), (client, event))) = agenda.events.pop_first() else { break };
            let Some((queue, wakes_at)) = clients.get_mut(&client) else { continue };
            if self.duration.is_some_and(|duration| now >= origin + duration) {
                counters.close(Stage::TimeUp);
            }
            if let Event::TurnEnded { stream, is_answered } = event {
                queue.end_turn(stream, is_answered, now);
                last_end = now;
            }
            while let Some(due) = queue.next_due() {
                if due > now {
                    if wakes_at.replace(due) != Some(due) {
                        agenda.add(due, client, Event::Wake);
                    }
                    break;
                }
                let read = |number| Ok::<_, Infallible>(outline_of(self.locate(number).0));
                let Ok(Some(claimed)) = queue.next_turn(due, read) else { break };
                let Reply { latency, is_answer } = send(claimed, due - origin);
                let stream = claimed.turn.stream;
                agenda.add(
                    now + latency,
                    client,
                    Event::TurnEnded { stream, is_answered: is_answer },
                );
            }
            if queue.is_done() {
                clients.remove(&client);
            }
        }
        match self.duration {
            Some(duration) if counters.stage() == Stage::TimeUp => duration.max(last_end - origin),
            _ => last_end - origin,
        }
    }
}
