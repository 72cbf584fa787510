//! Plays a plan without a server, as if all requests took equally long.

use std::collections::VecDeque;

use super::client_queue::ClientQueue;
use super::counters::Counters;
use super::phase::Plan;
use crate::base::clock::Time;

impl Plan {
    /// How many requests the phase will send if none fails and all take equally long. Returns
    /// `None` if that depends on how fast the server is.
    pub fn expected_requests(&self, turns_of: impl Fn(usize) -> u64) -> Option<u64> {
        if self.duration.is_some() {
            return None;
        }
        if self.repeat.is_some() {
            return self.max_requests;
        }
        let mut requests = 0;
        self.rehearse(turns_of, |_, _| requests += 1);
        Some(requests)
    }

    /// Calls `send(conversation, turn)` for each request, in the order that a closed loop would
    /// send them. Turns count from 1, and `turns_of` gives a conversation's number of turns.
    pub fn rehearse(&self, turns_of: impl Fn(usize) -> u64, mut send: impl FnMut(usize, u64)) {
        self.rehearse_with_failures(turns_of, |conversation, turn| {
            send(conversation, turn);
            true
        });
    }

    /// This is `rehearse` with a `send` that returns whether the request succeeds.
    pub fn rehearse_with_failures(
        &self,
        turns_of: impl Fn(usize) -> u64,
        mut send: impl FnMut(usize, u64) -> bool,
    ) {
        let plan = Self { open_loop: None, ..*self };
        let counters = Counters::default();
        counters.begin(&plan);
        // A conversation's state is the number of turns that it has sent.
        let mut clients: VecDeque<ClientQueue<u64>> = (0..plan.num_clients)
            .map(|client| ClientQueue::new(client, &plan, &counters))
            .collect();
        while let Some(mut queue) = clients.pop_front() {
            let Some(mut open) = queue.next_turn(Time::default()) else { continue };
            let turn = open.state.unwrap_or(0) + 1;
            if !send(open.conversation, turn) {
                queue.replace_failed();
            } else if turn < turns_of(open.conversation) {
                open.state = Some(turn);
                queue.requeue(open);
            } else {
                queue.replace();
            }
            clients.push_back(queue);
        }
    }
}
