//! The load loop: one client, which sends each turn when its queue says that the turn is due.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::task::JoinSet;

use super::limiter::{Limiter, Permit};
use super::protocol::StartPhase;
use super::state::Worker;
use super::turn::{EndedTurn, TurnEnd, TurnSender};
use crate::base::clock::Time;
use crate::base::tree::Outline;
use crate::plan::{ClaimedTurn, ClientQueue, Stage, TicketQueue};
use crate::transport::HttpClient;
use crate::workload::Script;

/// A worker starts no further arrival while it has this many. A later one is then late by its own
/// wait all the same, and takes no memory meanwhile.
const MOST_CLIENTS: usize = 100_000;

/// These clients send before further ones prepare. If all were to prepare and connect first, every
/// request would be late by that time, and all would then leave and end in one burst.
const CLIENTS_STARTED_TOGETHER: usize = 16;

struct Client<'a> {
    id: usize,
    worker: &'a Worker,
    phase: &'a StartPhase,
    queue: ClientQueue<'a>,
    /// Each open conversation has a script for each stream that is neither in flight nor over.
    scripts: BTreeMap<usize, Vec<Option<Script>>>,
    kept_connection: Option<HttpClient>,
    /// When the latest turn ended, and when the server then let go of its connection.
    latest_end: (Time, Time),
    /// This is how long the next turn has waited under the limit on open conversations.
    queued: Duration,
}

/// Starts each client that falls to this worker at its time, and waits for them all.
pub async fn run_all(worker: Rc<Worker>, phase: Rc<StartPhase>) -> io::Result<()> {
    let plan = &phase.plan;
    let starts = plan.client_starts(&phase.trace_starts).enumerate();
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
        } else if (id / worker.num_workers + 1).is_multiple_of(CLIENTS_STARTED_TOGETHER) {
            tokio::task::yield_now().await;
        }
    }
    while let Some(ended) = clients.join_next().await {
        ended??;
    }
    Ok(())
}

async fn run(id: usize, start: Time, worker: Rc<Worker>, phase: Rc<StartPhase>) -> io::Result<()> {
    let counters = worker.shared.counters();
    let most_open = phase.plan.open_loop.and_then(|open| open.most_open);
    let (_open, queued) = acquire(&worker, &worker.open_limiter, &counters.open, most_open).await;
    let mut client = Client {
        id,
        worker: &worker,
        phase: &phase,
        queue: ClientQueue::new(id, start, &phase.plan, counters),
        scripts: BTreeMap::new(),
        kept_connection: None,
        latest_end: (start, start),
        queued,
    };

    let mut in_flight = FuturesUnordered::new();
    // These turns have ended, and the queue has yet to learn of it.
    let mut ended = Vec::new();
    let may_skip = phase.plan.run_idle_cap.is_some();
    let mut skipped = *worker.skipped.borrow();
    while ended.drain(..).all(|turn| client.end_turn(turn)) {
        let due = client.queue.next_due();
        if may_skip {
            let idle_until = match due {
                Some(due) if in_flight.is_empty() => due + skipped,
                _ => start,
            };
            worker.next_dues.borrow_mut().insert(id, idle_until);
        }
        let Some(due) = due else {
            let Some(turn) = in_flight.next().await else { break };
            ended.push(turn);
            continue;
        };
        tokio::select! {
            biased;
            Some(turn) = in_flight.next() => {
                ended.push(turn);
                continue;
            }
            all_skipped = worker.skipped_beyond(skipped), if may_skip => {
                client.queue.move_up(all_skipped - skipped);
                skipped = all_skipped;
                continue;
            }
            may_start = worker.wait_until(due, Stage::CountReached) => if !may_start { break },
        }

        // A wait for admission cannot be cancelled, as it holds a place in a queue. The turns in
        // flight must go on meanwhile, since one of them may hold the permit that is awaited.
        let mut admission = pin!(admit(client.sender(due)));
        let admitted = loop {
            tokio::select! {
                biased;
                admitted = &mut admission => break admitted,
                Some(turn) = in_flight.next() => ended.push(turn),
            }
        };
        let Some((mut sender, permit)) = admitted else { break };
        let Some((claimed, script)) = client.claim_turn(due)? else { break };
        let server = worker.servers.claim(&script, &counters.replicas, phase.plan.seed);
        sender.server = server;
        let kept = client.kept_connection.take();
        let connection = kept.unwrap_or_else(|| worker.servers.take_connection(server));
        in_flight.push(async move {
            let _permit = permit;
            let turn = sender.send_turn(connection, script).await;
            counters.replicas.release(server);
            (claimed, turn)
        });
    }
    while in_flight.next().await.is_some() {}
    worker.next_dues.borrow_mut().remove(&id);
    Ok(())
}

/// Waits for a place among the requests in flight, and for a server that is away. Returns None if
/// the phase ends first.
async fn admit(mut sender: TurnSender<'_>) -> Option<(TurnSender<'_>, Option<Permit<'_>>)> {
    let TurnSender { worker, phase, .. } = sender;
    let counters = worker.shared.counters();
    let limit = phase.plan.open_loop.and_then(|open| open.most_in_flight);
    let (permit, queued) =
        acquire(worker, &worker.in_flight_limiter, &counters.in_flight, limit).await;
    sender.queued += queued;
    if !sender.wait_for_server(Stage::CountReached).await {
        return None;
    }
    phase.close_if_time_is_up(counters);
    Some((sender, permit))
}

/// Returns the permit and how long it took. There is none without a limit, or once no turn may start.
async fn acquire<'a>(
    worker: &Worker,
    limiter: &'a Limiter,
    queue: &'a TicketQueue,
    limit: Option<usize>,
) -> (Option<Permit<'a>>, Duration) {
    let Some(limit) = limit else { return (None, Duration::ZERO) };
    let began = Time::now();
    let permit = tokio::select! {
        biased;
        _ = worker.reached(Stage::CountReached) => None,
        permit = limiter.acquire(queue, limit) => Some(permit),
    };
    (permit, Time::now() - began)
}

impl<'a> Client<'a> {
    fn sender(&mut self, due: Time) -> TurnSender<'a> {
        let (ended, freed) = self.latest_end;
        TurnSender {
            client_id: self.id,
            server: 0,
            worker: self.worker,
            phase: self.phase,
            due,
            queued: std::mem::take(&mut self.queued),
            held_by_server: Duration::ZERO,
            // A turn that was due before the latest one ended has not waited for that connection.
            connection_freed: if due >= ended { freed } else { due },
        }
    }

    /// Returns None if no more turns may start.
    fn claim_turn(&mut self, due: Time) -> io::Result<Option<(ClaimedTurn, Script)>> {
        let Self { worker, phase, queue, scripts, .. } = self;
        let read = |number| -> io::Result<Outline> {
            let (position, rerun) = phase.plan.locate(number);
            let mut tree = worker.shared.scripts(&phase.scripts, position)?;
            if let Some(rerun) = rerun {
                tree.repeat(rerun.index, rerun.pass, worker.pass_marks);
            }
            scripts.insert(number, tree.scripts.into_iter().map(Some).collect());
            Ok(tree.outline)
        };
        let Some(claimed) = queue.next_turn(due, read)? else { return Ok(None) };
        let mut script = self.script_slot(claimed).take().expect("the stream is not in flight");
        script.synthesize(self.worker.synthesizer.as_ref(), &self.worker.codec);
        Ok(Some((claimed, script)))
    }

    /// Returns false if the end of the phase has cut the turn short.
    fn end_turn(&mut self, (claimed, turn): (ClaimedTurn, EndedTurn)) -> bool {
        let is_answered = match turn.end {
            TurnEnd::Answered => true,
            TurnEnd::Failed => false,
            TurnEnd::Stopped => return false,
        };
        if is_answered && !turn.script.is_over() {
            *self.script_slot(claimed) = Some(turn.script);
        }
        if self.queue.end_turn(claimed.turn.stream, is_answered, turn.ended) {
            self.scripts.remove(&claimed.conversation);
        }
        self.latest_end = (turn.ended, turn.connection_freed);
        // A connection for each arrival would soon use up the machine's ports.
        let servers = &self.worker.servers;
        let shares_connections = self.phase.plan.open_loop.is_some() || servers.are_several();
        if shares_connections || self.kept_connection.is_some() {
            servers.return_connection(turn.server, turn.connection);
        } else {
            self.kept_connection = Some(turn.connection);
        }
        true
    }

    fn script_slot(&mut self, claimed: ClaimedTurn) -> &mut Option<Script> {
        let streams = self.scripts.get_mut(&claimed.conversation).expect("it is open");
        &mut streams[claimed.turn.stream]
    }
}
