//! The load loop: one client, with one request in flight.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::queue::{Place, Queue};
use super::{Attempt, StartPhase, Worker};
use crate::base::clock::{Time, millis};
use crate::plan::{ClientQueue, Line, OpenConversation, Stage};
use crate::transport::HttpClient;
use crate::workload::Script;

struct Client<'a> {
    id: usize,
    worker: &'a Worker,
    orders: &'a StartPhase,
    /// When the next request should leave. Any time past it is send lag.
    due: Time,
    /// The part of that lag which a limit has caused.
    queued: Duration,
    /// When the server let go of the connection that it last used.
    line_free: Time,
}

/// Starts each client that falls to this worker at its time, and waits for them all.
pub async fn run_all(worker: Rc<Worker>, orders: Rc<StartPhase>) -> io::Result<()> {
    let plan = &orders.plan;
    let closed_loop =
        (0..plan.num_clients).filter(|_| plan.open_loop.is_none()).map(|id| plan.client_start(id));
    let starts = closed_loop.chain(plan.timetable(&orders.starts)).enumerate();
    let mut clients = JoinSet::new();
    for (id, start) in starts.skip(worker.index).step_by(worker.num_workers) {
        if !worker.wait_until(orders.start + start, Stage::CountReached).await {
            break;
        }
        clients.spawn_local(run(id, orders.start + start, worker.clone(), orders.clone()));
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

async fn run(id: usize, start: Time, worker: Rc<Worker>, orders: Rc<StartPhase>) -> io::Result<()> {
    let (plan, counters) = (&orders.plan, worker.board.counters());
    let mut client = Client {
        id,
        worker: &worker,
        orders: &orders,
        due: start,
        queued: Duration::ZERO,
        line_free: start,
    };
    let mut queue = ClientQueue::<Script>::new(id, plan, counters);
    let (most_open, most_in_flight) =
        plan.open_loop.map_or((None, None), |open| (open.most_open, open.most_in_flight));
    let _open = client.queue(&worker.open, &counters.open, most_open).await;
    let mut kept_link = None;

    while let Some(due) = queue.next_due(client.due)
        && worker.wait_until(due, Stage::CountReached).await
    {
        client.due = due;
        let _in_flight = client.queue(&worker.in_flight, &counters.in_flight, most_in_flight).await;
        orders.close_if_time_is_up(counters);
        let Some(OpenConversation { conversation, state, .. }) = queue.next_turn(due) else {
            break;
        };
        let mut script = state.map_or_else(|| client.open(conversation), Ok)?;
        script.synthesize(worker.synthesizer.as_ref(), &worker.codec);
        let pause = plan.pause_after(&script.id, script.turn_number());

        let mut link = kept_link.take().unwrap_or_else(|| worker.idle_link());
        // Boxed, so that a client who only waits does not hold the room for an exchange.
        if Box::pin(client.play_turn(&mut link, &mut script)).await && !script.is_over() {
            let ready = client.due
                + plan.think_before(&script.id, script.turn_number(), script.turn().delay);
            queue.requeue(OpenConversation { conversation, state: Some(script), ready });
        } else {
            queue.replace();
        }
        // A connection for each arrival would soon use up the machine's ports.
        match plan.open_loop {
            Some(_) => worker.idle_links.borrow_mut().push(link),
            None => kept_link = Some(link),
        }
        client.due = client.due + pause;
    }
    Ok(())
}

impl<'a> Client<'a> {
    /// None without a limit, and once no turn may start.
    async fn queue(
        &mut self,
        queue: &'a Queue,
        line: &'a Line,
        limit: Option<usize>,
    ) -> Option<Place<'a>> {
        let (places, began) = (limit?, Time::now());
        let place = tokio::select! {
            biased;
            _ = self.worker.reached(Stage::CountReached) => None,
            place = queue.enter(line, places) => Some(place),
        };
        self.queued += Time::now() - began;
        place
    }

    fn open(&self, conversation: usize) -> io::Result<Script> {
        let (place, rerun) = self.orders.plan.locate(conversation);
        let mut script = self.worker.board.script(&self.orders.shelf, place)?;
        rerun.inspect(|rerun| script.repeat(rerun.index, rerun.pass));
        Ok(script)
    }

    /// Sends the script's turn, with retries. Returns whether it was answered.
    async fn play_turn(&mut self, link: &mut HttpClient, script: &mut Script) -> bool {
        let Self { worker, orders, .. } = *self;
        let lengths = script.turn().lengths;
        let timeout = orders.plan.pacing.timeout(lengths.max.or(lengths.min));
        let mut number = 0;
        loop {
            number += 1;
            let mut exchange =
                link.exchange(&script.ask(), timeout, worker.reached(Stage::Cancelled)).await;
            let backoff = exchange.is_worth_retrying().then(|| {
                orders.plan.backoff(&script.id, script.turn_number(), number, exchange.retry_after)
            });
            let due = std::mem::replace(&mut self.due, exchange.ended);
            exchange.connecting +=
                std::mem::replace(&mut self.line_free, exchange.trailed_until) - due;
            let mut attempt = Attempt::new(script, exchange, orders, due, number, &worker.secrets);
            attempt.record.client_id = orders.plan.shard.global(self.id) as u32;
            attempt.record.queued_ms =
                orders.plan.open_loop.map(|_| millis(std::mem::take(&mut self.queued)));

            let answered = attempt.record.is_ok();
            if answered {
                script.advance(&attempt.answer, &worker.codec);
            }
            attempt.ends_conversation =
                if answered { script.is_over() } else { backoff.flatten().is_none() };
            worker.outbox.borrow_mut().attempts.push(attempt);

            let Some(backoff) = backoff.flatten() else { return answered };
            self.due = self.due + backoff;
            if !worker.wait_until(self.due, Stage::Draining).await {
                return false;
            }
        }
    }
}
