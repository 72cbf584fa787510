//! What one worker knows of whether the server is there, and its clients' wait for it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use crate::base::clock::Time;
use crate::plan::{Breaker, Outage, SignsOfLife};
use crate::transport::{ConnectErrorKind, Exchange};

pub struct Availability {
    signs: Rc<Cell<SignsOfLife>>,
    /// Whether the probe has shown that there is a server to wait for.
    was_probed: bool,
    pub breaker: RefCell<Breaker>,
    /// The clients that the breaker holds back queue here, so that only the first has to poll.
    pub first_in_queue: Mutex<()>,
    in_flight: Cell<usize>,
    /// What the next pulse is to carry, as far as it is known already.
    pulse: RefCell<Pulse>,
}

/// What a worker tells the coordinator of the server, with each batch.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pulse {
    pub in_flight: usize,
    pub last_output: Option<Time>,
    /// The worker has had a request in flight at every moment since then.
    pub busy_since: Option<Time>,
    pub outage: Option<Outage>,
    /// These have ended since the previous pulse.
    pub ended_outages: Vec<Outage>,
    /// The error of the latest request that found the server away.
    pub outage_error: Option<String>,
    /// The error of a request that this machine had no connection for.
    pub own_limit_error: Option<String>,
}

impl Availability {
    pub fn new(signs: Rc<Cell<SignsOfLife>>, was_probed: bool) -> Self {
        Self {
            signs,
            was_probed,
            breaker: RefCell::default(),
            first_in_queue: Mutex::default(),
            in_flight: Cell::new(0),
            pulse: RefCell::default(),
        }
    }

    pub fn request_begins(&self) {
        self.in_flight.set(self.in_flight.get() + 1);
        self.pulse.borrow_mut().busy_since.get_or_insert_with(Time::now);
    }

    /// Returns whether the request never left, and is to wait for the server to come back.
    pub fn request_ended(&self, exchange: &Exchange, is_retry: bool) -> bool {
        let mut pulse = self.pulse.borrow_mut();
        self.in_flight.set(self.in_flight.get() - 1);
        if self.in_flight.get() == 0 {
            pulse.busy_since = None;
        }
        let Some(failure) = &exchange.failure else { return false };

        let signs = self.signs.get();
        let has_seen_server = self.was_probed || signs.reached.is_some();
        let must_wait = exchange.was_refused() && has_seen_server;
        if must_wait {
            self.breaker.borrow_mut().note_refusal(exchange.ended);
            pulse.outage_error = Some(failure.message.clone());
        } else if exchange.found_server_unavailable() {
            self.breaker.borrow_mut().note_unavailable(exchange.ended, signs, is_retry);
            pulse.outage_error = Some(failure.message.clone());
        } else if exchange.connect_error == Some(ConnectErrorKind::OwnLimit) {
            pulse.own_limit_error = Some(failure.message.clone());
        }
        must_wait
    }

    pub fn close_breaker_if_back(&self) {
        if let Some(outage) = self.breaker.borrow_mut().close_if_back(Time::now(), self.signs.get())
        {
            self.pulse.borrow_mut().ended_outages.push(outage);
        }
    }

    pub fn take_pulse(&self) -> Pulse {
        self.close_breaker_if_back();
        let mut pulse = self.pulse.take();
        self.pulse.borrow_mut().busy_since = pulse.busy_since;
        pulse.in_flight = self.in_flight.get();
        pulse.last_output = self.signs.get().output;
        pulse.outage = self.breaker.borrow().outage();
        pulse
    }
}
