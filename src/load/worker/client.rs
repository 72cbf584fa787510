//! The load loop: one client, with one request in flight.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::limiter::{Limiter, Permit};
use super::protocol::StartPhase;
use super::state::Worker;
use super::turn::TurnEnd;
use crate::base::clock::Time;
use crate::plan::{ClientQueue, OpenConversation, Stage, TicketQueue};
use crate::workload::Script;

/// A worker starts no further arrival while it has this many. A later one is then late by its own
/// wait all the same, and takes no memory meanwhile.
const MOST_CLIENTS: usize = 100_000;

pub(super) struct Client<'a> {
    pub id: usize,
    pub worker: &'a Worker,
    pub phase: &'a StartPhase,
    /// The next request should leave at this time. Any time past it is send lag.
    pub due: Time,
    /// This is the part of that lag which an open loop's limit has caused.
    pub queued: Duration,
    /// This is the part of that lag which the server has caused, by being away or by refusing the
    /// request's least length.
    pub held_by_server: Duration,
    /// The server let go of the client's last connection at this time.
    pub connection_freed: Time,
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
        held_by_server: Duration::ZERO,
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
}
