//! The part of a socket that both its own task and the reactor use.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use mio::event::Event;
use tokio::io::ReadBuf;

use super::inbox::{Arrival, Inbox};
use super::request_progress::RequestProgress;
use super::system;
use crate::base::clock::{Time, WallClock};

/// An inbox with this many bytes is decoded without waiting for more.
const MAX_HELD_BYTES: usize = 8 << 10;

pub struct SocketState {
    stream: TcpStream,
    pub progress: Rc<RequestProgress>,
    inbox: RefCell<Inbox>,
    /// When the previous read's bytes arrived.
    last_arrival: Cell<Time>,
    /// How the previous read's last event ended.
    last_ending: Cell<Option<EventEnding>>,
    /// Whether the kernel may hold more bytes. It tells only of new arrivals (polling is
    /// edge-triggered), so this stays set until a read finds the socket drained.
    is_readable: Cell<bool>,
    is_hung_up: Cell<bool>,
    read_waker: RefCell<Waker>,
    write_waker: Cell<Option<Waker>>,
}

/// What one read into the inbox brought.
pub enum FillOutcome {
    /// The kernel had no bytes.
    Nothing,
    /// The read brought events from the middle of an answer, which can be held back: they have
    /// their stamp, and nothing waits on them. Decoding many at once takes a fraction of the time.
    HeldTokens {
        arrival: Arrival,
        /// The time since the socket's previous arrival.
        gap: Duration,
        /// Whether the inbox was empty before this read.
        is_first_held: bool,
    },
    /// The socket's task should look at the socket without delay.
    NeedsTask,
}

impl SocketState {
    pub fn new(stream: TcpStream, progress: Rc<RequestProgress>) -> Self {
        Self {
            stream,
            progress,
            inbox: RefCell::default(),
            last_arrival: Cell::default(),
            last_ending: Cell::new(None),
            is_readable: Cell::new(false),
            is_hung_up: Cell::new(false),
            read_waker: RefCell::new(Waker::noop().clone()),
            write_waker: Cell::new(None),
        }
    }

    pub fn descriptor(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    /// Whether the answer's first token has been decoded.
    pub fn is_streaming(&self) -> bool {
        self.progress.has_output.get()
    }

    pub fn is_readable(&self) -> bool {
        self.is_readable.get()
    }

    pub fn prefetch_inbox(&self) {
        self.inbox.borrow_mut().prefetch_room();
    }

    pub fn set_read_waker(&self, waker: &Waker) {
        self.read_waker.borrow_mut().clone_from(waker);
    }

    pub fn set_write_waker(&self, waker: &Waker) {
        self.write_waker.set(Some(waker.clone()));
    }

    pub fn wake_reader(&self) {
        self.read_waker.borrow().wake_by_ref();
    }

    /// Notes what a poll said of this socket, and wakes a task that waits to write if it can go on.
    pub fn note_readiness(&self, event: &Event) {
        let is_hung_up = event.is_read_closed() || event.is_error();
        if (event.is_writable() || is_hung_up)
            && let Some(waker) = self.write_waker.take()
        {
            waker.wake();
        }
        if is_hung_up {
            self.is_hung_up.set(true);
        }
        if is_hung_up || event.is_readable() {
            self.is_readable.set(true);
        }
    }

    pub fn write(&self, slices: &[IoSlice]) -> io::Result<usize> {
        (&self.stream).write_vectored(slices)
    }

    /// Moves the inbox's oldest read into `out`, and makes its arrival the request's latest.
    /// Returns None if the inbox has nothing.
    pub fn take(&self, out: &mut ReadBuf) -> Option<io::Result<()>> {
        let (result, arrival) = self.inbox.borrow_mut().take(out)?;
        self.progress.note_arrival(arrival);
        Some(result)
    }

    /// Makes one read from the kernel into the inbox, if the inbox has room.
    pub fn fill(
        &self,
        scratch: &mut [u8],
        is_streaming: bool,
        wall_clock: WallClock,
    ) -> FillOutcome {
        let mut inbox = self.inbox.borrow_mut();
        if !inbox.has_room() {
            return FillOutcome::NeedsTask;
        }
        let received = match system::receive(&self.stream, scratch) {
            Ok(received) => received,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {
                return FillOutcome::NeedsTask;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.is_readable.set(false);
                return FillOutcome::Nothing;
            }
            Err(error) => {
                inbox.close(Err(error), Time::now());
                return FillOutcome::NeedsTask;
            }
        };
        if !is_streaming && self.progress.awaits_first_read() {
            self.progress.note_first_read(system::unacknowledged_bytes(&self.stream));
        }
        if received.byte_count == 0 {
            inbox.close(Ok(()), Time::now());
            return FillOutcome::NeedsTask;
        }
        // A short read has drained the socket, which saves the call that would say so.
        self.is_readable.set(received.byte_count == scratch.len() || self.is_hung_up.get());

        let arrival = match received.stamp_unix_ns.map(|stamp| wall_clock.time_of(stamp)) {
            // Only a first token's wait is reported, so the later ones can spare a clock reading.
            Some(stamp) if is_streaming && stamp <= wall_clock.read_at => {
                Arrival::stamped(stamp, wall_clock.read_at)
            }
            Some(stamp) => Arrival::stamped(stamp, Time::now()),
            None => Arrival::unstamped(Time::now()),
        };
        self.store(&mut inbox, &scratch[..received.byte_count], arrival, is_streaming)
    }

    /// Puts a read into the inbox, and decides whether its decoding can wait.
    fn store(
        &self,
        inbox: &mut Inbox,
        bytes: &[u8],
        arrival: Arrival,
        is_streaming: bool,
    ) -> FillOutcome {
        let gap = arrival.at - self.last_arrival.get();
        self.last_arrival.set(arrival.at);
        let is_first_held = inbox.is_empty();
        inbox.push(bytes, arrival);

        // An event that ends otherwise than the one before may be an error, or the last.
        let ending = event_ending(bytes);
        let ends_like_previous = ending.is_some() && ending == self.last_ending.get();
        self.last_ending.set(ending);

        let can_wait = is_streaming
            && ends_like_previous
            && inbox.len() < MAX_HELD_BYTES
            && !self.is_readable.get();
        if can_wait {
            FillOutcome::HeldTokens { arrival, gap, is_first_held }
        } else {
            FillOutcome::NeedsTask
        }
    }
}

type EventEnding = [u8; 3];

/// The last bytes of the JSON event that a read ends in. The event must end an HTTP chunk, and that
/// chunk the read, which shows that the body has more to come. Behind TLS there is no telling, so
/// every read is decoded at once.
fn event_ending(bytes: &[u8]) -> Option<EventEnding> {
    let event = bytes.strip_suffix(b"\n\n\r\n").or_else(|| bytes.strip_suffix(b"\r\n\r\n\r\n"))?;
    if !event.ends_with(b"}") {
        return None;
    }
    event.last_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_events_have_an_ending_and_a_last_one_has_its_own() {
        let endings = [
            "{\"delta\":{\"text\":\"a\"}}\n\n\r\n",
            "{\"delta\":{\"text\":\"b\"}}\r\n\r\n\r\n",
            "{\"type\":\"message_stop\"}\n\n\r\n",
            "data: [DONE]\n\n\r\n",
            "{\"a\":1}\n\n\r\n0\r\n\r\n",
        ];
        assert_eq!(
            endings.map(|read| event_ending(read.as_bytes())),
            [Some(*b"\"}}"), Some(*b"\"}}"), Some(*b"p\"}"), None, None]
        );
    }
}
