//! The load loop: one client, with one request in flight.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::attempt::{Attempt, AttemptContext};
use super::limiter::{Limiter, Permit};
use super::protocol::StartPhase;
use super::state::Worker;
use crate::base::clock::Time;
use crate::plan::{ClientQueue, OpenConversation, Stage, TicketQueue};
use crate::transport::HttpClient;
use crate::workload::Script;

struct Client<'a> {
    id: usize,
    worker: &'a Worker,
    phase: &'a StartPhase,
    /// The next request should leave at this time. Any time past it is send lag.
    due: Time,
    /// This is the part of that lag which an open loop's limit has caused.
    queued: Duration,
    /// The server let go of the client's last connection at this time.
    connection_freed: Time,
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
        let is_answered = Box::pin(client.play_turn(&mut connection, &mut script)).await;
        if is_answered && !script.is_over() {
            let think =
                plan.think_time_before(&script.id, script.turn_number(), script.turn().delay);
            let ready = client.due + think;
            queue.requeue(OpenConversation { conversation, state: Some(script), ready });
        } else {
            queue.replace();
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
            script.repeat(rerun.index, rerun.pass);
        }
        Ok(script)
    }

    /// Sends the script's turn, with retries. Returns whether it was answered.
    async fn play_turn(&mut self, connection: &mut HttpClient, script: &mut Script) -> bool {
        let Self { worker, phase, .. } = *self;
        let plan = &phase.plan;
        let lengths = script.turn().lengths;
        let timeout = plan.pacing.timeout(lengths.max.or(lengths.min));
        let mut number = 0;
        loop {
            number += 1;
            let cancelled = worker.reached(Stage::Cancelled);
            let mut exchange = connection.exchange(&script.request(), timeout, cancelled).await;
            let backoff = if exchange.is_worth_retrying() {
                plan.backoff(&script.id, script.turn_number(), number, exchange.retry_after)
            } else {
                None
            };
            // Time for which the server held the connection is no lag of the client's.
            exchange.connecting += self.connection_freed - self.due;
            let context = AttemptContext {
                client_id: plan.shard.global(self.id) as u32,
                number,
                phase: phase.phase,
                origin: phase.origin,
                due: self.due,
                queued: plan.open_loop.and(Some(self.queued)),
            };
            self.due = exchange.ended;
            self.connection_freed = exchange.body_ended;
            self.queued = Duration::ZERO;
            let mut attempt = Attempt::new(script, exchange, &context, &worker.secrets);

            let is_answered = attempt.record.is_ok();
            if is_answered {
                script.advance(&attempt.answer, &worker.codec);
            }
            attempt.ends_conversation =
                if is_answered { script.is_over() } else { backoff.is_none() };
            worker.outbox.borrow_mut().attempts.push(attempt);

            let Some(backoff) = backoff else { return is_answered };
            self.due = self.due + backoff;
            if !worker.wait_until(self.due, Stage::Draining).await {
                return false;
            }
        }
    }
}
