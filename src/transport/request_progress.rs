//! What a socket has seen of the current request.

use std::cell::Cell;
use std::rc::Rc;

use super::inbox::Arrival;
use crate::base::clock::Time;
use crate::plan::SignsOfLife;

/// The socket writes this and the client reads it. They share it, because the socket is buried
/// under TLS and HTTP.
#[derive(Default)]
pub struct RequestProgress {
    /// The moment before the request's first byte was written.
    pub written: Cell<Option<Time>>,
    /// Whether the server had closed the connection, or begun to, before any of the request
    /// reached it.
    pub crossed_close: Cell<bool>,
    /// Whether the first token is in, after which reads are no longer urgent.
    pub has_output: Cell<bool>,
    /// The arrival of the latest bytes that the socket handed to its task.
    arrival: Cell<Option<Arrival>>,
    /// Whether the next write is the request's first, and not part of a handshake.
    awaits_request: Cell<bool>,
    /// Whether the socket has been read since the request's first write.
    has_read: Cell<bool>,
    bytes_written: Cell<usize>,
    /// All the clients of a worker share these.
    signs_of_life: Rc<Cell<SignsOfLife>>,
}

impl RequestProgress {
    pub fn new(signs_of_life: Rc<Cell<SignsOfLife>>) -> Self {
        Self { signs_of_life, ..Self::default() }
    }

    pub fn note_server_reached(&self) {
        let signs = self.signs_of_life.get();
        self.signs_of_life.set(SignsOfLife { reached: Some(Time::now()), ..signs });
    }

    /// `latest` is the time of the reply's latest output, if it has any.
    pub fn note_output(&self, latest: Option<Time>) {
        self.has_output.set(latest.is_some());
        let signs = self.signs_of_life.get();
        self.signs_of_life.set(SignsOfLife { output: signs.output.max(latest), ..signs });
    }

    pub fn reset(&self) {
        self.written.set(None);
        self.arrival.set(None);
        self.crossed_close.set(false);
        self.has_output.set(false);
        self.bytes_written.set(0);
        self.awaits_request.set(false);
    }

    /// Starts afresh, and takes the next write for the start of a request.
    pub fn expect_request(&self) {
        self.reset();
        self.awaits_request.set(true);
    }

    pub fn awaits_request(&self) -> bool {
        self.awaits_request.get()
    }

    pub fn start_request(&self, written: Time) {
        self.awaits_request.set(false);
        self.written.set(Some(written));
        self.arrival.set(None);
        self.has_read.set(false);
    }

    pub fn add_bytes_written(&self, count: usize) {
        self.bytes_written.set(self.bytes_written.get() + count);
    }

    pub fn awaits_first_read(&self) -> bool {
        self.written.get().is_some() && !self.has_read.get()
    }

    /// Notes the first read after the request's start. If the server has by then acknowledged none
    /// of the request, what was read was sent before the request reached the server.
    pub fn note_first_read(&self, unacknowledged_bytes: usize) {
        self.has_read.set(true);
        self.crossed_close.set(unacknowledged_bytes >= self.bytes_written.get());
    }

    pub fn note_arrival(&self, arrival: Arrival) {
        // Neither a stepped clock nor reordered segments may make time run backwards.
        let at = arrival.at.max(self.last_activity().unwrap_or_default());
        self.arrival.set(Some(Arrival { at, ..arrival }));
    }

    /// The time of the latest arrival, or of the request's start if nothing has arrived.
    pub fn last_activity(&self) -> Option<Time> {
        match self.arrival.get() {
            Some(arrival) => Some(arrival.at),
            None => self.written.get(),
        }
    }

    /// The latest arrival, or the present moment if nothing has arrived.
    pub fn last_arrival(&self) -> Arrival {
        match self.arrival.get() {
            Some(arrival) => arrival,
            None => Arrival::unstamped(Time::now()),
        }
    }
}
