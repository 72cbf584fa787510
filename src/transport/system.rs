//! What only some systems have. Without Linux's socket calls, the clock is read in place of a stamp.

#[cfg(target_os = "linux")]
pub use linux::{receive, request_stamps, unacknowledged_bytes};
#[cfg(not(target_os = "linux"))]
pub use other::{receive, request_stamps, unacknowledged_bytes};

/// Makes the kernel stamp every packet for as long as the result is held. Linux starts stamping a
/// moment after the first socket asks, and stops after the last one closes.
pub fn keep_stamps_on() -> Option<impl Sized> {
    let socket = tokio::net::TcpSocket::new_v4().ok()?;
    request_stamps(&socket);
    Some(socket)
}

/// Asks the processor to bring a value into its cache, without waiting for it.
pub fn prefetch<T>(_value: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction, and it changes no memory.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_value).cast());
    }
}

pub struct StampedRead {
    pub byte_count: usize,
    /// When the kernel received the last of the bytes, on the wall clock.
    pub stamp_unix_ns: Option<i64>,
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, IoSliceMut};
    use std::net::TcpStream;
    use std::os::fd::{AsFd, AsRawFd};

    use nix::sys::socket::{ControlMessageOwned, MsgFlags, RecvMsg, recvmsg, setsockopt, sockopt};
    use nix::sys::time::TimeValLike;

    use super::StampedRead;

    /// Room for the control message that holds a stamp, aligned for that message's header.
    #[repr(align(8))]
    struct ControlBuffer([u8; 64]);

    nix::ioctl_read_bad!(output_queue, nix::libc::TIOCOUTQ, nix::libc::c_int);

    /// Asks the kernel to stamp what the socket receives. A sandbox may refuse. Reads then come
    /// without stamps, and the run says so.
    pub fn request_stamps(socket: &impl AsFd) {
        let _ = setsockopt(socket, sockopt::ReceiveTimestampns, &true);
    }

    pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<StampedRead> {
        let mut control = ControlBuffer([0; 64]);
        let mut slices = [IoSliceMut::new(buffer)];
        let message = recvmsg::<()>(
            stream.as_raw_fd(),
            &mut slices,
            Some(&mut control.0),
            MsgFlags::empty(),
        )?;
        Ok(StampedRead { byte_count: message.bytes, stamp_unix_ns: stamp_of(&message) })
    }

    fn stamp_of(message: &RecvMsg<()>) -> Option<i64> {
        for control_message in message.cmsgs().ok()? {
            if let ControlMessageOwned::ScmTimestampns(stamp) = control_message {
                return Some(stamp.num_nanoseconds());
            }
        }
        None
    }

    /// How many of the bytes that were written the peer has not acknowledged.
    pub fn unacknowledged_bytes(stream: &TcpStream) -> usize {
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

    use super::StampedRead;

    pub fn request_stamps(_: &impl AsFd) {}

    pub fn receive(stream: &TcpStream, buffer: &mut [u8]) -> io::Result<StampedRead> {
        let byte_count = nix::unistd::read(stream, buffer)?;
        Ok(StampedRead { byte_count, stamp_unix_ns: None })
    }

    pub fn unacknowledged_bytes(_: &TcpStream) -> usize {
        0
    }
}
