//! The load loop: one client, with one request in flight.

use std::io;
use std::rc::Rc;

use super::{Attempt, Orders, Worker};
use crate::base::clock::Time;
use crate::plan::{Roster, Seat, Stage};
use crate::server::Link;
use crate::workload::Script;

struct Client<'a> {
    id: usize,
    worker: &'a Worker,
    orders: &'a Orders,
    link: Link<'a>,
    /// When the next request should leave. Any time past it is send lag.
    due: Time,
}

pub async fn run(id: usize, worker: Rc<Worker>, orders: Rc<Orders>) -> io::Result<()> {
    let link = Link::new(&worker.target, &worker.speaker);
    let mut client = Client { id, worker: &worker, orders: &orders, link, due: orders.start };
    let mut roster = Roster::<Script>::new(id, &orders.plan, worker.board.counters());

    while !roster.is_empty() && client.wait_until_due(Stage::CountReached).await {
        let Some(Seat { conversation, state }) = roster.next_turn() else { break };
        let mut script = state.map_or_else(|| client.open(conversation), Ok)?;
        script.spell_out(worker.speller.as_ref(), &worker.speaker);
        let pause = orders.plan.pause_after(&script.id, script.turn_number());
        if client.play_turn(&mut script).await && !script.is_over() {
            roster.requeue(Seat { conversation, state: Some(script) });
        } else {
            roster.replace();
        }
        client.due = client.due + pause;
    }
    Ok(())
}

impl Client<'_> {
    fn open(&self, conversation: usize) -> io::Result<Script> {
        let plan = &self.orders.plan;
        let (place, pass) = plan.locate(conversation);
        let mut script = self.worker.board.script(&self.orders.shelf, place)?;
        plan.repeat.inspect(|repeat| script.repeat(pass, repeat.count));
        Ok(script)
    }

    /// Sends the script's turn, with retries. Returns whether it was answered.
    async fn play_turn(&mut self, script: &mut Script) -> bool {
        let Self { worker, orders, .. } = *self;
        let lengths = script.turn().lengths;
        let timeout = orders.plan.pacing.timeout(lengths.max.or(lengths.min));
        let mut number = 0;
        loop {
            number += 1;
            let exchange =
                self.link.exchange(&script.ask(), timeout, reached(worker, Stage::Cancelled)).await;
            let backoff = exchange.is_worth_retrying().then(|| {
                orders.plan.backoff(&script.id, script.turn_number(), number, exchange.retry_after)
            });
            let due = std::mem::replace(&mut self.due, exchange.ended);
            let mut attempt = Attempt::new(script, exchange, orders, due, &worker.secrets);
            (attempt.record.client_id, attempt.record.attempt) = (self.id as u32, number);

            let answered = attempt.record.is_ok();
            if answered {
                script.advance(&attempt.answer, &worker.speaker);
            }
            attempt.ends_conversation =
                if answered { script.is_over() } else { backoff.flatten().is_none() };
            worker.outbox.borrow_mut().attempts.push(attempt);

            let Some(backoff) = backoff.flatten() else { return answered };
            self.due = self.due + backoff;
            if !self.wait_until_due(Stage::Draining).await {
                return false;
            }
        }
    }

    /// Returns false if the run gets to `give_up_at` first.
    async fn wait_until_due(&self, give_up_at: Stage) -> bool {
        tokio::select! {
            biased;
            _ = self.due.sleep_until() => self.worker.board.counters().stage() < give_up_at,
            _ = reached(self.worker, give_up_at) => false,
        }
    }
}

async fn reached(worker: &Worker, stage: Stage) {
    let _ = worker.stage.subscribe().wait_for(|now| *now >= stage).await;
}
