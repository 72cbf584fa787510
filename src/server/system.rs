//! The socket calls that only Linux has. Elsewhere they do nothing, and the clock is read instead.

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(not(target_os = "linux"))]
pub use other::*;

/// Linux starts stamping a moment after the first socket asks, and stops after the last one
/// closes. While the result is held, every packet is stamped.
pub fn keep_stamps_on() -> Option<impl Sized> {
    let socket = tokio::net::TcpSocket::new_v4().ok()?;
    request_stamps(&socket);
    Some(socket)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, IoSliceMut};
    use std::os::fd::{AsFd, AsRawFd, RawFd};

    use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
    use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
    use tokio::net::TcpStream;

    use crate::base::clock::Time;

    #[repr(align(8))]
    struct Control([u8; 64]);

    nix::ioctl_read_bad!(output_queue, nix::libc::TIOCOUTQ, nix::libc::c_int);

    /// A sandbox may refuse. Reads then come without stamps, and the run says so.
    pub fn request_stamps(socket: &impl AsFd) {
        let _ = setsockopt(socket, sockopt::ReceiveTimestampns, &true);
    }

    pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Option<Time>)> {
        let mut control = Control([0; 64]);
        let mut slices = [IoSliceMut::new(buffer)];
        let message = recvmsg::<()>(
            stream.as_raw_fd(),
            &mut slices,
            Some(&mut control.0),
            MsgFlags::empty(),
        )?;
        let stamp = message.cmsgs().into_iter().flatten().find_map(|item| match item {
            ControlMessageOwned::ScmTimestampns(stamp) => Some(Time::from_wall_clock(stamp.into())),
            _ => None,
        });
        Ok((message.bytes, stamp))
    }

    pub fn unacknowledged(stream: &TcpStream) -> usize {
        let mut bytes = 0;
        // SAFETY: the descriptor is open, and this request writes one int through the pointer.
        let _ = unsafe { output_queue(stream.as_raw_fd(), &mut bytes) };
        bytes as usize
    }

    /// A set of sockets to poll without waiting. One that can't be added is simply read in its turn.
    pub struct Watchlist(Option<Epoll>);

    impl Default for Watchlist {
        fn default() -> Self {
            Self(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).ok())
        }
    }

    impl Watchlist {
        pub fn add(&self, stream: &TcpStream) {
            let event = EpollEvent::new(EpollFlags::EPOLLIN, stream.as_raw_fd() as u64);
            let _ = self.0.as_ref().map(|epoll| epoll.add(stream, event));
        }

        pub fn remove(&self, stream: &TcpStream) {
            let _ = self.0.as_ref().map(|epoll| epoll.delete(stream));
        }

        pub fn for_each_readable(&self, mut visit: impl FnMut(RawFd)) {
            let mut events = [EpollEvent::empty(); 512];
            let count = self.0.as_ref().and_then(|epoll| epoll.wait(&mut events, 0u8).ok());
            events[..count.unwrap_or(0)].iter().for_each(|event| visit(event.data() as RawFd));
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::io;
    use std::os::fd::{AsFd, RawFd};

    use tokio::net::TcpStream;

    use crate::base::clock::Time;

    pub fn request_stamps(_: &impl AsFd) {}

    pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Option<Time>)> {
        Ok((nix::unistd::read(stream, buffer)?, None))
    }

    pub fn unacknowledged(_: &TcpStream) -> usize {
        0
    }

    #[derive(Default)]
    pub struct Watchlist;

    impl Watchlist {
        pub fn add(&self, _: &TcpStream) {}

        pub fn remove(&self, _: &TcpStream) {}

        pub fn for_each_readable(&self, _: impl FnMut(RawFd)) {}
    }
}
