//! A TCP socket that knows when bytes were written to it, and when the kernel received them.
//!
//! Reading the clock after a read would add this process's own queue to the server's latency.

use std::io::{self, IoSlice};
use std::net::TcpStream;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::reactor::Reactor;
use super::request_progress::RequestProgress;
use super::socket_state::SocketState;
use super::system;
use crate::base::clock::Time;

pub struct Socket {
    state: Rc<SocketState>,
    reactor: Rc<Reactor>,
    /// Whether the socket is on the reactor's list of those that await a first token.
    is_urgent: bool,
}

impl Socket {
    /// Hands the stream to the thread's reactor. The stream must be non-blocking.
    pub fn new(stream: TcpStream, progress: Rc<RequestProgress>) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        system::request_stamps(&stream);
        let state = Rc::new(SocketState::new(stream, progress));
        let reactor = Reactor::current()?;
        reactor.register(&state)?;
        reactor.sweep_if_due();
        Ok(Self { state, reactor, is_urgent: false })
    }

    fn set_urgent(&mut self, is_urgent: bool) {
        if self.is_urgent != is_urgent {
            self.is_urgent = is_urgent;
            self.reactor.set_urgent(self.state.descriptor(), is_urgent);
        }
    }

    /// Notes a write of `count` bytes, which may be the start of a request.
    fn note_write(&mut self, began: Time, count: usize, cx: &Context) {
        let progress = &self.state.progress;
        progress.add_bytes_written(count);
        if progress.awaits_request() {
            progress.start_request(began);
            self.state.set_read_waker(cx.waker());
            self.set_urgent(true);
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        out: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.state.is_streaming() {
            self.set_urgent(false);
        }
        self.reactor.sweep_if_due();
        loop {
            if let Some(result) = self.state.take(out) {
                return Poll::Ready(result);
            }
            if !self.state.is_readable() {
                self.state.set_read_waker(cx.waker());
                return Poll::Pending;
            }
            self.reactor.fill(&self.state);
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
        loop {
            let began = Time::now();
            match self.state.write(slices) {
                Ok(count) => {
                    self.note_write(began, count, cx);
                    self.reactor.sweep_if_due();
                    return Poll::Ready(Ok(count));
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.state.set_write_waker(cx.waker());
                    return Poll::Pending;
                }
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Dropping the socket closes it, and nothing needs a half-close.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
