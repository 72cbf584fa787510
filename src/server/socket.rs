//! A TCP socket that knows when bytes were written to it, and when the kernel received them.
//!
//! Reading the clock after a read would add this process's own queue to the server's latency.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

use super::{lookout, system};
use crate::base::clock::Time;

/// Reads that the lookout may make ahead of a socket's task.
const MOST_EARLY_READS: usize = 16;
const SCRATCH_BYTES: usize = 64 << 10;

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

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// When the read's last segment came in.
    pub at: Time,
    /// How long it then waited to be read. None without a kernel stamp, when `at` is the read.
    pub waited: Option<Duration>,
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

    pub fn last_arrival(&self) -> Arrival {
        self.arrival.get().unwrap_or_else(|| Arrival { at: Time::now(), waited: None })
    }
}

pub struct Socket(Rc<Shared>);

/// What the socket's own task and the lookout both reach.
pub(super) struct Shared {
    pub stream: TcpStream,
    marks: Rc<Marks>,
    early_reads: RefCell<VecDeque<io::Result<(Bytes, Arrival)>>>,
    reader: RefCell<Waker>,
    is_watched: Cell<bool>,
}

thread_local! {
    /// One buffer stays in the processor's cache; one for each connection would not.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; SCRATCH_BYTES].into());
}

impl Socket {
    pub fn new(stream: TcpStream, marks: Rc<Marks>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        system::request_stamps(&stream);
        lookout::sweep_if_due();
        let (early_reads, is_watched) = Default::default();
        Ok(Self(Rc::new(Shared {
            stream,
            marks,
            early_reads,
            reader: Waker::noop().clone().into(),
            is_watched,
        })))
    }
}

impl Shared {
    /// One read of at most `room` bytes. Nothing is the end of the stream.
    fn receive<T>(&self, room: usize, take: impl FnOnce(&[u8], Arrival) -> T) -> io::Result<T> {
        SCRATCH.with_borrow_mut(|scratch| {
            let marks = &self.marks;
            // After a reset the next read finds the end, which must not pass for an orderly close.
            let note_reset =
                |error: &io::Error| marks.has_read.update(|had| had || !is_transient(error));
            let (count, stamp) =
                system::receive(&self.stream, &mut scratch[..room]).inspect_err(note_reset)?;
            if marks.written.get().is_some() && !marks.has_read.replace(true) {
                marks
                    .crossed_close
                    .set(system::unacknowledged(&self.stream) >= marks.bytes_written.get());
            }
            let now = Time::now();
            Ok(take(
                &scratch[..count],
                Arrival { at: stamp.unwrap_or(now), waited: stamp.map(|at| now - at) },
            ))
        })
    }

    fn hand_up(&self, bytes: &[u8], arrival: Arrival, out: &mut ReadBuf) {
        if !bytes.is_empty() {
            out.put_slice(bytes);
            // Neither a stepped clock nor reordered segments may make time run backwards.
            let previous =
                self.marks.arrival.get().map(|arrival| arrival.at).or(self.marks.written.get());
            self.marks
                .arrival
                .set(Some(Arrival { at: arrival.at.max(previous.unwrap_or_default()), ..arrival }));
        }
    }

    /// Reads on the task's behalf. Returns whether the socket should still be watched.
    pub fn read_early(&self) -> bool {
        let mut early_reads = self.early_reads.borrow_mut();
        let mut goes_on = !self.marks.has_output.get() && early_reads.len() < MOST_EARLY_READS;
        if goes_on {
            let read = self
                .receive(SCRATCH_BYTES, |bytes, arrival| (Bytes::copy_from_slice(bytes), arrival));
            if !read.as_ref().is_err_and(is_transient) {
                goes_on = read.as_ref().is_ok_and(|(bytes, _)| !bytes.is_empty());
                early_reads.push_back(read);
                // With the socket drained, tokio's own poll may never tell the task.
                self.reader.borrow().wake_by_ref();
            }
        }
        self.is_watched.set(goes_on);
        goes_on
    }

    fn take_early_read(&self, out: &mut ReadBuf) -> Option<io::Result<()>> {
        let mut early_reads = self.early_reads.borrow_mut();
        Some(early_reads.pop_front()?.map(|(mut bytes, arrival)| {
            self.hand_up(&bytes.split_to(bytes.len().min(out.remaining())), arrival, out);
            if !bytes.is_empty() {
                early_reads.push_front(Ok((bytes, arrival)));
            }
        }))
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let shared = &self.0;
        if !shared.marks.has_output.get() {
            shared.reader.borrow_mut().clone_from(cx.waker());
        }
        loop {
            if let Some(read) = shared.take_early_read(out) {
                return Poll::Ready(read);
            }
            ready!(shared.stream.poll_read_ready(cx))?;
            let (room, mut received) = (out.remaining().min(SCRATCH_BYTES), false);
            // Telling tokio that a drained socket would block saves the call that would say so.
            let result = shared.stream.try_io(Interest::READABLE, || {
                let count = shared.receive(room, |bytes, arrival| {
                    shared.hand_up(bytes, arrival, out);
                    bytes.len()
                })?;
                received = true;
                if (1..room).contains(&count) {
                    Err(io::ErrorKind::WouldBlock.into())
                } else {
                    Ok(())
                }
            });
            lookout::sweep_if_due();
            match result {
                _ if received => return Poll::Ready(Ok(())),
                Err(error) if is_transient(&error) => {}
                other => return Poll::Ready(other),
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let (shared, marks) = (&self.0, &self.0.marks);
        let (before, count) = loop {
            ready!(shared.stream.poll_write_ready(cx))?;
            let before = Time::now();
            match shared.stream.try_write_vectored(slices) {
                Err(error) if is_transient(&error) => {}
                written => break (before, written?),
            }
        };
        marks.bytes_written.update(|bytes| bytes + count);
        if marks.awaits_request.take() {
            marks.written.set(Some(before));
            marks.arrival.take();
            marks.has_read.take();
            shared.reader.borrow_mut().clone_from(cx.waker());
            if !shared.is_watched.replace(true) {
                lookout::watch(shared);
            }
        }
        lookout::sweep_if_due();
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
