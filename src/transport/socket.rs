//! A TCP socket that knows when bytes were written to it, and when the kernel received them.
//!
//! Reading the clock after a read would add this process's own queue to the server's latency.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::inbox::{Arrival, Inbox};
use super::reactor::Reactor;
use super::system;
use crate::base::clock::{Time, WallClock};

/// More than this is decoded without waiting.
const MOST_HELD_BYTES: usize = 8 << 10;

/// What a socket has seen of the current request. It is shared, as the socket is buried under
/// TLS and HTTP.
#[derive(Default)]
pub struct Marks {
    /// Just before the first byte was written.
    pub written: Cell<Option<Time>>,
    /// Of the latest bytes that were handed up.
    pub arrival: Cell<Option<Arrival>>,
    /// The server had closed, or begun to, before any of the request reached it.
    pub crossed_close: Cell<bool>,
    /// The first token is in, so reads are no longer urgent.
    pub has_output: Cell<bool>,
    /// The next write is the request's first, and no handshake's.
    awaits_request: Cell<bool>,
    has_read: Cell<bool>,
    bytes_written: Cell<usize>,
}

impl Marks {
    pub fn reset(&self) {
        self.written.take();
        self.arrival.take();
        self.crossed_close.take();
        self.has_output.take();
        self.bytes_written.take();
        self.awaits_request.take();
    }

    pub fn expect_request(&self) {
        self.reset();
        self.awaits_request.set(true);
    }

    /// The latest arrival, or else the request's start.
    pub fn last_sign(&self) -> Option<Time> {
        self.arrival.get().map(|arrival| arrival.at).or(self.written.get())
    }

    pub fn last_arrival(&self) -> Arrival {
        self.arrival.get().unwrap_or_else(|| Arrival { at: Time::now(), waited: None })
    }
}

pub struct Socket {
    shared: Rc<Shared>,
    reactor: Rc<Reactor>,
    is_urgent: bool,
}

/// What the socket's own task and the reactor both reach.
pub(super) struct Shared {
    stream: TcpStream,
    marks: Rc<Marks>,
    inbox: RefCell<Inbox>,
    last_arrival: Cell<Time>,
    last_ending: Cell<Option<EventEnding>>,
    /// The kernel may hold more. It tells only of new arrivals, so this is kept until a read says no.
    is_readable: Cell<bool>,
    is_hung_up: Cell<bool>,
    reader: RefCell<Waker>,
    writer: Cell<Option<Waker>>,
}

/// What a read brought.
pub(super) enum Filled {
    Nothing,
    /// Events from the middle of an answer, which are as good later: they have their stamp, and
    /// nothing waits on them. Decoding many at once takes a fraction of the time.
    Tokens {
        arrival: Arrival,
        gap: Duration,
        is_first_held: bool,
    },
    Other,
}

impl Socket {
    /// `stream` must not block.
    pub fn new(stream: TcpStream, marks: Rc<Marks>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        system::request_stamps(&stream);
        let (inbox, last_arrival, last_ending, is_readable, is_hung_up, writer) =
            Default::default();
        let reader = Waker::noop().clone().into();
        let shared = Rc::new(Shared {
            stream,
            marks,
            inbox,
            last_arrival,
            last_ending,
            is_readable,
            is_hung_up,
            reader,
            writer,
        });
        let reactor = Reactor::current()?;
        reactor.watch(&shared)?;
        reactor.sweep_if_due();
        Ok(Self { shared, reactor, is_urgent: false })
    }

    fn set_urgent(&mut self, is_urgent: bool) {
        if std::mem::replace(&mut self.is_urgent, is_urgent) != is_urgent {
            self.reactor.set_urgent(self.shared.descriptor(), is_urgent);
        }
    }
}

impl Shared {
    pub fn descriptor(&self) -> RawFd {
        self.stream.as_raw_fd()
    }

    pub fn is_streaming(&self) -> bool {
        self.marks.has_output.get()
    }

    pub fn wake_reader(&self) {
        self.reader.borrow().wake_by_ref();
    }

    /// Returns whether there is something to read.
    pub fn note_readiness(&self, event: &mio::event::Event) -> bool {
        let is_hung_up = event.is_read_closed() || event.is_error();
        if let Some(writer) =
            (event.is_writable() || is_hung_up).then(|| self.writer.take()).flatten()
        {
            writer.wake();
        }
        self.is_hung_up.update(|was| was || is_hung_up);
        self.is_readable.update(|was| was || is_hung_up || event.is_readable());
        self.is_readable.get()
    }

    /// Makes one read into the inbox, if that has room.
    pub fn fill(&self, scratch: &mut [u8], is_streaming: bool, wall_clock: WallClock) -> Filled {
        let (marks, mut inbox) = (&self.marks, self.inbox.borrow_mut());
        if !inbox.has_room() {
            return Filled::Other;
        }
        let (count, stamp) = match system::receive(&self.stream, scratch) {
            Ok(read) => read,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Filled::Other,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                self.is_readable.set(false);
                return Filled::Nothing;
            }
            Err(error) => {
                inbox.close(Err(error), Time::now());
                return Filled::Other;
            }
        };
        if !is_streaming && marks.written.get().is_some() && !marks.has_read.replace(true) {
            marks
                .crossed_close
                .set(system::unacknowledged(&self.stream) >= marks.bytes_written.get());
        }
        if count == 0 {
            inbox.close(Ok(()), Time::now());
            return Filled::Other;
        }
        // A short read has drained the socket, which saves the call that would say so.
        self.is_readable.set(count == scratch.len() || self.is_hung_up.get());

        let (now, stamp) = (Time::now(), stamp.map(|stamp| wall_clock.time_of(stamp)));
        let arrival =
            Arrival { at: stamp.map_or(now, |at| at.min(now)), waited: stamp.map(|at| now - at) };
        let (gap, is_first_held) =
            (arrival.at - self.last_arrival.replace(arrival.at), inbox.len() == 0);
        inbox.push(&scratch[..count], arrival);
        // An event that ends otherwise than the one before may be an error, or the last.
        let ending = event_ending(&scratch[..count]);
        let is_more_of_same = self.last_ending.replace(ending) == ending && ending.is_some();
        let can_wait = is_streaming
            && is_more_of_same
            && inbox.len() < MOST_HELD_BYTES
            && !self.is_readable.get();
        if can_wait { Filled::Tokens { arrival, gap, is_first_held } } else { Filled::Other }
    }
}

type EventEnding = [u8; 3];

/// The last bytes of an event of JSON, if it ends an HTTP chunk that ends the read, so that the body has
/// more to come. Behind TLS there is no telling, and every read is decoded at once.
fn event_ending(bytes: &[u8]) -> Option<EventEnding> {
    let event = bytes.strip_suffix(b"\n\n\r\n").or_else(|| bytes.strip_suffix(b"\r\n\r\n\r\n"))?;
    event.last_chunk().copied().filter(|_| event.ends_with(b"}"))
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.shared.is_streaming() {
            self.set_urgent(false);
        }
        let Self { shared, reactor, .. } = &*self;
        reactor.sweep_if_due();
        loop {
            if let Some((taken, arrival)) = shared.inbox.borrow_mut().take(out) {
                // Neither a stepped clock nor reordered segments may make time run backwards.
                let at = arrival.at.max(shared.marks.last_sign().unwrap_or_default());
                shared.marks.arrival.set(Some(Arrival { at, ..arrival }));
                return Poll::Ready(taken);
            }
            if !shared.is_readable.get() {
                shared.reader.borrow_mut().clone_from(cx.waker());
                return Poll::Pending;
            }
            reactor.fill(shared);
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let (shared, marks) = (&self.shared, &self.shared.marks);
        let (before, count) = loop {
            let before = Time::now();
            match (&shared.stream).write_vectored(slices) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    shared.writer.set(Some(cx.waker().clone()));
                    return Poll::Pending;
                }
                written => break (before, written?),
            }
        };
        marks.bytes_written.update(|bytes| bytes + count);
        if marks.awaits_request.take() {
            marks.written.set(Some(before));
            marks.arrival.take();
            marks.has_read.take();
            shared.reader.borrow_mut().clone_from(cx.waker());
            self.set_urgent(true);
        }
        self.reactor.sweep_if_due();
        Poll::Ready(Ok(count))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Dropping the socket closes it, and nothing needs half a close.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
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
