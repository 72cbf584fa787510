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
    use std::net::TcpStream;
    use std::os::fd::{AsFd, AsRawFd};

    use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
    use nix::sys::time::TimeValLike;

    #[repr(align(8))]
    struct Control([u8; 64]);

    nix::ioctl_read_bad!(output_queue, nix::libc::TIOCOUTQ, nix::libc::c_int);

    /// A sandbox may refuse. Reads then come without stamps, and the run says so.
    pub fn request_stamps(socket: &impl AsFd) {
        let _ = setsockopt(socket, sockopt::ReceiveTimestampns, &true);
    }

    /// The count of bytes, and the stamp in nanoseconds of the wall clock.
    pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Option<i64>)> {
        let mut control = Control([0; 64]);
        let mut slices = [IoSliceMut::new(buffer)];
        let message = recvmsg::<()>(
            stream.as_raw_fd(),
            &mut slices,
            Some(&mut control.0),
            MsgFlags::empty(),
        )?;
        let stamp = message.cmsgs().into_iter().flatten().find_map(|item| match item {
            ControlMessageOwned::ScmTimestampns(stamp) => Some(stamp.num_nanoseconds()),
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
}

#[cfg(not(target_os = "linux"))]
mod other {
    use std::io;
    use std::net::TcpStream;
    use std::os::fd::AsFd;

    pub fn request_stamps(_: &impl AsFd) {}

    pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<(usize, Option<i64>)> {
        Ok((nix::unistd::read(stream, buffer)?, None))
    }

    pub fn unacknowledged(_: &TcpStream) -> usize {
        0
    }
}
