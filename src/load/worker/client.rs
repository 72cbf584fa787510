//! The load loop: one client, with one request in flight.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::attempt::{Attempt, AttemptContext};
use super::availability::Availability;
use super::limiter::{Limiter, Permit};
use super::protocol::StartPhase;
use super::state::Worker;
use crate::base::clock::Time;
use crate::base::failure::Outcome;
use crate::dialect::room_for_answer;
use crate::plan::{ClientQueue, OpenConversation, Stage, TicketQueue};
use crate::transport::{Exchange, HttpClient};
use crate::workload::Script;

/// This is how often the first of the clients that wait for the server looks again.
const OUTAGE_POLL: Duration = Duration::from_millis(5);
/// A worker starts no further arrival while it has this many. A later one is then late by its own
/// wait all the same, and takes no memory meanwhile.
const MOST_CLIENTS: usize = 100_000;

struct Client<'a> {
    id: usize,
    worker: &'a Worker,
    phase: &'a StartPhase,
    /// The next request should leave at this time. Any time past it is send lag.
    due: Time,
    /// This is the part of that lag which an open loop's limit has caused.
    queued: Duration,
    /// This is the part of that lag which was spent waiting for a server that was away.
    reconnecting: Duration,
    /// The server let go of the client's last connection at this time.
    connection_freed: Time,
}

enum TurnEnd {
    Answered,
    /// The turn has failed for good, which ends its conversation.
    Failed,
    /// The phase ended before the turn had its last attempt.
    Stopped,
}

/// Starts each client that falls to this worker at its time, and waits for them all.
pub async fn run_all(worker: Rc<Worker>, phase: Rc<StartPhase>) -> io::Result<()> {
    let plan = &phase.plan;
    // In an open loop each arrival is a client. A closed loop's timetable is empty.
    let num_fixed_clients = if plan.open_loop.is_some() { 0 } else { plan.num_clients };
    let fixed_starts = (0..num_fixed_clients).map(|id| plan.client_start(id));
    let starts = fixed_starts.chain(plan.timetable(&phase.trace_starts)).enumerate();
    let mut clients = JoinSet::new();
    for (id, start) in starts.skip(worker.index).step_by(worker.num_workers) {
        if !worker.wait_until(phase.start + start, Stage::CountReached).await {
            break;
        }
        clients.spawn_local(run(id, phase.start + start, worker.clone(), phase.clone()));
        while let Some(ended) = clients.try_join_next() {
            ended??;
        }
        if plan.open_loop.is_some()
            && clients.len() >= MOST_CLIENTS
            && let Some(ended) = clients.join_next().await
        {
            ended??;
        }
        // A timetable that is overdue would otherwise never let a client run.
        if plan.open_loop.is_some() {
            tokio::task::coop::consume_budget().await;
        }
    }
    while let Some(ended) = clients.join_next().await {
        ended??;
    }
    Ok(())
}

async fn run(id: usize, start: Time, worker: Rc<Worker>, phase: Rc<StartPhase>) -> io::Result<()> {
    let plan = &phase.plan;
    let counters = worker.shared.counters();
    let mut client = Client {
        id,
        worker: &worker,
        phase: &phase,
        due: start,
        queued: Duration::ZERO,
        reconnecting: Duration::ZERO,
        connection_freed: start,
    };
    let mut queue = ClientQueue::<Script>::new(id, plan, counters);
    let most_open = plan.open_loop.and_then(|open| open.most_open);
    let most_in_flight = plan.open_loop.and_then(|open| open.most_in_flight);
    let _open = client.acquire(&worker.open_limiter, &counters.open, most_open).await;
    let mut kept_connection = None;

    while let Some(due) = queue.next_due(client.due)
        && worker.wait_until(due, Stage::CountReached).await
    {
        client.due = due;
        let _in_flight =
            client.acquire(&worker.in_flight_limiter, &counters.in_flight, most_in_flight).await;
        if !client.wait_for_server(Stage::CountReached).await {
            break;
        }
        phase.close_if_time_is_up(counters);
        let Some(OpenConversation { conversation, state, .. }) = queue.next_turn(due) else {
            break;
        };
        let mut script = match state {
            Some(script) => script,
            None => client.open(conversation)?,
        };
        script.synthesize(worker.synthesizer.as_ref(), &worker.codec);
        let pause = plan.pause_after(&script.id, script.turn_number());

        let mut connection = kept_connection.take().unwrap_or_else(|| worker.take_connection());
        // The future is boxed, so that a client that only waits does not hold the room for it.
        match Box::pin(client.play_turn(&mut connection, &mut script)).await {
            TurnEnd::Answered if script.is_over() => queue.replace(),
            TurnEnd::Answered => {
                let think =
                    plan.think_time_before(&script.id, script.turn_number(), script.turn().delay);
                let ready = client.due + think;
                queue.requeue(OpenConversation { conversation, state: Some(script), ready });
            }
            TurnEnd::Failed => queue.replace_failed(),
            TurnEnd::Stopped => break,
        }
        // A connection for each arrival would soon use up the machine's ports.
        if plan.open_loop.is_some() {
            worker.return_connection(connection);
        } else {
            kept_connection = Some(connection);
        }
        client.due = client.due + pause;
    }
    Ok(())
}

impl<'a> Client<'a> {
    /// Returns no permit if there is no limit, or once no turn may start.
    async fn acquire(
        &mut self,
        limiter: &'a Limiter,
        queue: &'a TicketQueue,
        limit: Option<usize>,
    ) -> Option<Permit<'a>> {
        let limit = limit?;
        let began = Time::now();
        let permit = tokio::select! {
            biased;
            _ = self.worker.reached(Stage::CountReached) => None,
            permit = limiter.acquire(queue, limit) => Some(permit),
        };
        self.queued += Time::now() - began;
        permit
    }

    fn open(&self, conversation: usize) -> io::Result<Script> {
        let (position, rerun) = self.phase.plan.locate(conversation);
        let mut script = self.worker.shared.script(&self.phase.scripts, position)?;
        if let Some(rerun) = rerun {
            script.repeat(rerun.index, rerun.pass, self.worker.pass_marks);
        }
        Ok(script)
    }

    /// Returns false if the time is up first, or the run gets to the stage `give_up_at`.
    async fn wait_within_duration(&self, due: Time, give_up_at: Stage) -> bool {
        let until = self.phase.deadline().unwrap_or(due).min(due);
        self.worker.wait_until(until, give_up_at).await
            && !self.phase.close_if_time_is_up(self.worker.shared.counters())
    }

    /// Waits while the server is away, or until this client may make a trial. Returns false if it
    /// is to give up, as `wait_within_duration` does.
    async fn wait_for_server(&mut self, give_up_at: Stage) -> bool {
        let Availability { breaker, first_in_queue, .. } = &self.worker.availability;
        let is_open_loop = self.phase.plan.open_loop.is_some();
        if !breaker.borrow().holds_clients(is_open_loop) {
            return true;
        }
        let began = Time::now();
        let _first = first_in_queue.lock().await;
        let mut next_look = began;
        while self.wait_within_duration(next_look, give_up_at).await {
            if breaker.borrow_mut().claim_trial(Time::now()) {
                self.reconnecting += Time::now() - began;
                return true;
            }
            next_look = Time::now() + OUTAGE_POLL;
        }
        false
    }

    /// Sends the script's turn, with retries. A request that could not leave, as the server was
    /// away, waits for it and uses up no retry.
    async fn play_turn(&mut self, connection: &mut HttpClient, script: &mut Script) -> TurnEnd {
        let Self { worker, phase, .. } = *self;
        let first_due = self.due;
        let mut number = 0;
        let mut failures = 0;
        let mut has_been_refused = false;
        loop {
            let exchange = self.send(connection, script).await;
            let is_refused = worker.availability.request_ended(&exchange);
            // The prompt fits, and only convbench's own least length does not. That is no failure of
            // the server's, so the request goes again at once.
            if let Some(failure) = &exchange.failure
                && let Some(room) = room_for_answer(&failure.message)
                && script.shorten_answer(room)
            {
                worker.outbox.borrow_mut().answers_shortened += 1;
                self.reconnecting += exchange.connecting
                    + (exchange.ended - exchange.written.unwrap_or(exchange.ended));
                continue;
            }
            let mut retry_in = None;
            if is_refused {
                retry_in = Some(Duration::ZERO);
            } else if exchange.is_worth_retrying() {
                failures += 1;
                let turn = script.turn_number();
                retry_in = phase.plan.backoff(&script.id, turn, failures, exchange.retry_after);
            }

            // One record shows that the server was away, however often the client knocks.
            if is_refused && has_been_refused {
                self.reconnecting += exchange.connecting;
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
        exchange.connecting += (self.connection_freed - self.due) + self.reconnecting;
        let context = AttemptContext {
            client_id: plan.shard.global(self.id) as u32,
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
        self.reconnecting = Duration::ZERO;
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
