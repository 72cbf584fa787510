//! One turn of a client: its attempts, and the waits between them.

use std::time::Duration;

use super::attempt::{Attempt, AttemptContext};
use super::availability::Availability;
use super::protocol::StartPhase;
use super::state::Worker;
use crate::base::clock::Time;
use crate::base::failure::Outcome;
use crate::dialect::room_for_answer;
use crate::plan::Stage;
use crate::records::Facts;
use crate::transport::{Exchange, HttpClient};
use crate::workload::Script;

/// This is how often the first of the clients that wait for the server looks again.
const OUTAGE_POLL: Duration = Duration::from_millis(5);
/// A gateway may be refusing this one request, so a turn is tried on it only so often for free.
const MOST_FREE_TRIALS: u32 = 8;

pub(super) enum TurnEnd {
    Answered,
    /// The turn has failed for good, which ends its stream.
    Failed,
    /// The phase ended before the turn had its last attempt.
    Stopped,
}

/// A turn that is over, with what the client lent it.
pub(super) struct EndedTurn {
    pub end: TurnEnd,
    pub script: Script,
    pub server: usize,
    pub connection: HttpClient,
    pub ended: Time,
    pub connection_freed: Time,
}

pub(super) struct TurnSender<'a> {
    pub client_id: usize,
    /// The number of the server that the turn goes to.
    pub server: usize,
    pub worker: &'a Worker,
    pub phase: &'a StartPhase,
    /// The next attempt should leave at this time. Any time past it is send lag.
    pub due: Time,
    /// This is the part of that lag which an open loop's limit has caused.
    pub queued: Duration,
    /// This is the part of that lag which the server has caused, by being away or by refusing the
    /// request's least length.
    pub held_by_server: Duration,
    /// The server let go of the client's last connection at this time.
    pub connection_freed: Time,
}

impl TurnSender<'_> {
    pub(super) async fn send_turn(
        mut self,
        mut connection: HttpClient,
        mut script: Script,
    ) -> EndedTurn {
        // It is boxed, so that a client that only waits does not hold the room for it.
        let end = Box::pin(self.make_attempts(&mut connection, &mut script)).await;
        EndedTurn {
            end,
            script,
            server: self.server,
            connection,
            ended: self.due,
            connection_freed: self.connection_freed,
        }
    }

    /// Returns false if the time is up first, or the run gets to the stage `give_up_at`.
    async fn wait_within_duration(&self, due: Time, give_up_at: Stage) -> bool {
        let until = self.phase.deadline().unwrap_or(due).min(due);
        self.worker.wait_until(until, give_up_at).await
            && !self.phase.close_if_time_is_up(self.worker.shared.counters())
    }

    fn is_held_back(&self) -> bool {
        self.worker.availability.breaker.borrow().holds_clients(self.phase.plan.open_loop.is_some())
    }

    /// Waits while the server is away, or until this client may make a trial. Returns false if it
    /// is to give up, as `wait_within_duration` does.
    pub(super) async fn wait_for_server(&mut self, give_up_at: Stage) -> bool {
        let Availability { breaker, first_in_queue, .. } = &self.worker.availability;
        if !self.is_held_back() {
            return true;
        }
        let began = Time::now();
        let _first = first_in_queue.lock().await;
        let mut next_look = began;
        while self.wait_within_duration(next_look, give_up_at).await {
            if breaker.borrow_mut().claim_trial(Time::now()) {
                self.held_by_server += Time::now() - began;
                return true;
            }
            next_look = Time::now() + OUTAGE_POLL;
        }
        false
    }

    /// Sends the script's turn, with retries. A request that finds the server still away waits for
    /// it, and uses up no retry.
    async fn make_attempts(&mut self, connection: &mut HttpClient, script: &mut Script) -> TurnEnd {
        let Self { worker, phase, .. } = *self;
        let first_due = self.due;
        let mut number = 0;
        let mut failures = 0;
        let mut trials = 0;
        let mut has_been_refused = false;
        loop {
            let is_trial = self.is_held_back();
            let exchange = self.send(connection, script).await;
            let is_refused = worker.availability.request_ended(&exchange, number > 0);
            // The prompt fits, and only convbench's own least length does not. That is no failure of
            // the server's, so the request goes again at once.
            if let Some(failure) = &exchange.failure
                && let Some(room) = room_for_answer(&failure.message)
                && script.shorten_answer(room)
            {
                worker.outbox.borrow_mut().answers_shortened += 1;
                self.held_by_server += exchange.connecting
                    + (exchange.ended - exchange.written.unwrap_or(exchange.ended));
                continue;
            }
            let mut retry_in = None;
            if is_refused {
                retry_in = Some(Duration::ZERO);
            } else if is_trial && exchange.found_server_unavailable() && trials < MOST_FREE_TRIALS {
                trials += 1;
                retry_in = Some(Duration::ZERO);
            } else if exchange.is_worth_retrying() {
                failures += 1;
                let turn = script.turn_number();
                retry_in = phase.plan.backoff(&script.id, turn, failures, exchange.retry_after);
            }

            // One record shows that the server was away, however often the client knocks.
            if is_refused && has_been_refused {
                self.held_by_server += exchange.connecting;
            } else {
                has_been_refused = is_refused;
                number += 1;
                let attempt = self.measure(script, exchange, number, first_due);
                if let Some(end) = self.hand_in(attempt, script, retry_in.is_some()) {
                    return end;
                }
            }

            self.due = self.due + retry_in.unwrap_or_default();
            if !self.wait_within_duration(self.due, Stage::Draining).await
                || !self.wait_for_server(Stage::Draining).await
            {
                return TurnEnd::Stopped;
            }
        }
    }

    async fn send(&mut self, connection: &mut HttpClient, script: &Script) -> Exchange {
        let lengths = script.turn().lengths;
        let timeout = self.phase.plan.pacing.timeout(lengths.max.or(lengths.min));
        let cancelled = self.worker.reached(Stage::Cancelled);
        self.worker.availability.request_begins();
        connection.exchange(&script.request(), timeout, cancelled).await
    }

    /// Makes the attempt's record, and moves the client on to the attempt's end.
    fn measure(
        &mut self,
        script: &Script,
        mut exchange: Exchange,
        number: u32,
        first_due: Time,
    ) -> Attempt {
        let plan = &self.phase.plan;
        // Time for which the server held the connection, or was away, is no lag of the client's.
        exchange.connecting += (self.connection_freed - self.due) + self.held_by_server;
        if let Some(name) = self.worker.servers.name(self.server) {
            exchange.replica = Some(name.to_owned());
        }
        let context = AttemptContext {
            client_id: plan.shard.global(self.client_id) as u32,
            number,
            phase: self.phase.phase,
            origin: self.phase.origin,
            due: self.due,
            first_due,
            queued: plan.open_loop.and(Some(self.queued)),
        };
        self.due = exchange.ended;
        self.connection_freed = exchange.body_ended;
        self.queued = Duration::ZERO;
        self.held_by_server = Duration::ZERO;
        Attempt::new(script, exchange, &context, &self.worker.secrets)
    }

    /// Passes the attempt on to be saved. Returns how the turn has ended, unless it goes on.
    fn hand_in(
        &self,
        mut attempt: Attempt,
        script: &mut Script,
        may_retry: bool,
    ) -> Option<TurnEnd> {
        let end = match attempt.record.outcome {
            Outcome::Ok => Some(TurnEnd::Answered),
            Outcome::Cancelled => Some(TurnEnd::Stopped),
            _ if may_retry => None,
            _ => Some(TurnEnd::Failed),
        };
        if attempt.record.is_ok() {
            script.advance(&attempt.answer, &self.worker.codec);
        }
        attempt.ends_conversation = script.is_over() || matches!(end, Some(TurnEnd::Failed));
        self.worker.outbox.borrow_mut().attempts.push(attempt);
        end
    }
}
