//! How far one conversation has got, and when each of its streams is next due.

use std::time::Duration;

use super::phase::Plan;
use crate::base::clock::Time;
use crate::base::tree::{Outline, StreamOutline, TurnId};

pub struct Progress {
    outline: Outline,
    streams: Vec<Stream>,
    has_failed: bool,
}

struct Stream {
    /// The turn that is in flight, or else is to be sent next.
    turn: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The parent has not got to the turn that launches it.
    Unlaunched,
    /// The turn awaits other streams. Its own wait runs meanwhile, and is over at this time.
    Held(Time),
    /// The turn is due at this time.
    Ready(Time),
    InFlight,
    Over,
}

impl Progress {
    /// The conversation's first request is due at `start`.
    pub fn new(outline: Outline, plan: &Plan, start: Time) -> Self {
        let mut streams = Vec::with_capacity(outline.streams.len());
        for stream in &outline.streams {
            let state = first_state(stream, &outline, plan, start);
            streams.push(Stream { turn: stream.to_send.start, state });
        }
        let mut progress = Self { outline, streams, has_failed: false };
        progress.release_held(start);
        progress.cap_idle_time(start, Duration::ZERO);
        progress
    }

    /// When the next turn is due. It is None if none can be sent before another has ended.
    pub fn next_due(&self) -> Option<Time> {
        self.earliest_ready().map(|(due, _)| due)
    }

    pub fn is_over(&self) -> bool {
        self.streams.iter().all(|stream| stream.state == State::Over)
    }

    /// Whether a failure has ended the main agent.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Marks the turn that is due first as sent. Returns None if no turn is ready.
    pub fn begin_turn(&mut self, plan: &Plan, now: Time) -> Option<TurnId> {
        let (_, stream) = self.earliest_ready()?;
        self.streams[stream].state = State::InFlight;
        let turn = TurnId { stream, turn: self.streams[stream].turn };
        self.launch_from(turn, true, plan, now);
        self.release_held(now);
        Some(turn)
    }

    /// Ends the stream's turn, and returns the client's pause after it.
    pub fn end_turn(
        &mut self,
        stream: usize,
        is_answered: bool,
        plan: &Plan,
        now: Time,
    ) -> Duration {
        let turn = self.streams[stream].turn;
        if is_answered {
            self.move_on(stream, plan, now);
            self.launch_from(TurnId { stream, turn }, false, plan, now);
        } else {
            self.abandon(stream);
        }
        self.release_held(now);
        if let Some(cap) = plan.pacing.idle_cap {
            self.cap_idle_time(now, cap);
        }
        plan.pause_after(&self.outline.streams[stream].id, turn as u32 + 1)
    }

    /// Makes every wait end this much sooner.
    pub fn move_up(&mut self, by: Duration) {
        for stream in &mut self.streams {
            if let State::Held(time) | State::Ready(time) = &mut stream.state {
                *time = time.earlier_by(by);
            }
        }
    }

    fn earliest_ready(&self) -> Option<(Time, usize)> {
        let ready = |(number, stream): (usize, &Stream)| match stream.state {
            State::Ready(due) => Some((due, number)),
            _ => None,
        };
        self.streams.iter().enumerate().filter_map(ready).min()
    }

    fn move_on(&mut self, stream: usize, plan: &Plan, now: Time) {
        let outline = &self.outline.streams[stream];
        let turn = self.streams[stream].turn + 1;
        let mut state = State::Over;
        if turn < outline.to_send.end {
            let wait = plan.think_time_before(&outline.id, turn as u32 + 1, outline.delays[turn]);
            state = State::Held(now + wait);
        }
        self.streams[stream] = Stream { turn, state };
    }

    /// Starts the sub-agents that begin when this turn is sent, or else those that follow its answer.
    fn launch_from(&mut self, parent: TurnId, overlaps: bool, plan: &Plan, now: Time) {
        for (stream, outline) in self.streams.iter_mut().zip(&self.outline.streams) {
            let is_launched = outline
                .launch
                .is_some_and(|launch| launch.parent == parent && launch.overlaps == overlaps);
            if is_launched && stream.state == State::Unlaunched {
                stream.state = State::Held(now + plan.launch_wait(outline.delays[0]));
            }
        }
    }

    /// Ends a stream, with the sub-agents that it has yet to launch. Those that are running go on.
    fn abandon(&mut self, failed: usize) {
        self.has_failed |= failed == 0;
        self.streams[failed].state = State::Over;
        for number in failed + 1..self.streams.len() {
            if self.streams[number].state == State::Unlaunched
                && let Some(launch) = self.outline.streams[number].launch
                && self.streams[launch.parent.stream].state == State::Over
            {
                self.streams[number].state = State::Over;
            }
        }
    }

    /// A held turn goes at the later of its own wait's end and the end of what it awaits.
    fn release_held(&mut self, now: Time) {
        for stream in 0..self.streams.len() {
            if let State::Held(until) = self.streams[stream].state
                && !self.awaits_others(TurnId { stream, turn: self.streams[stream].turn })
            {
                self.streams[stream].state = State::Ready(until.max(now));
            }
        }
    }

    fn awaits_others(&self, held: TurnId) -> bool {
        let joins = &self.outline.joins;
        let first = joins.partition_point(|join| join.held < held);
        joins[first..].iter().take_while(|join| join.held == held).any(|join| {
            let awaited = &self.streams[join.awaited.stream];
            awaited.state != State::Over && awaited.turn <= join.awaited.turn
        })
    }

    /// If nothing is in flight, all waits are shortened alike until the next is at most `cap`.
    fn cap_idle_time(&mut self, now: Time, cap: Duration) {
        let is_idle = self.streams.iter().all(|stream| stream.state != State::InFlight);
        if is_idle && let Some(due) = self.next_due() {
            self.move_up((due - now).saturating_sub(cap));
        }
    }
}

fn first_state(stream: &StreamOutline, outline: &Outline, plan: &Plan, start: Time) -> State {
    if stream.to_send.is_empty() {
        return State::Over;
    }
    let Some(launch) = stream.launch else {
        return State::Held(start + stream.resume_wait.unwrap_or_default());
    };
    let parent = &outline.streams[launch.parent.stream];
    if launch.parent.turn >= parent.to_send.start {
        return State::Unlaunched;
    }
    // The turn that launches this sub-agent came before the phase.
    match stream.resume_wait {
        Some(wait) => State::Held(start + wait),
        None => State::Held(start + plan.launch_wait(stream.delays[stream.to_send.start])),
    }
}
