//! Reads that have been made from a socket, and wait for its task. Each keeps its own stamp.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use tokio::io::ReadBuf;

use crate::base::clock::Time;

/// Beyond this, bytes stay with the kernel, so that a task that is behind holds the server back.
const MOST_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// When the read's last segment came in.
    pub at: Time,
    /// How long it then waited to be read. None without a kernel stamp, when `at` is the read.
    pub waited: Option<Duration>,
}

#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
    /// Where each ends in `bytes`.
    reads: VecDeque<(usize, Arrival)>,
    /// How the stream ended, after those.
    end: Option<(io::Result<()>, Arrival)>,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_room(&self) -> bool {
        self.end.is_none() && self.len() < MOST_BYTES
    }

    pub fn push(&mut self, bytes: &[u8], arrival: Arrival) {
        self.bytes.extend_from_slice(bytes);
        self.reads.push_back((self.bytes.len(), arrival));
    }

    /// The kernel does not stamp the end of a stream, so `at` is when it was seen.
    pub fn close(&mut self, how: io::Result<()>, at: Time) {
        self.end = Some((how, Arrival { at, waited: None }));
    }

    /// The oldest read, or what fits of it, and never two at once.
    pub fn take(&mut self, out: &mut ReadBuf) -> Option<(io::Result<()>, Arrival)> {
        let Some(&(end, arrival)) = self.reads.front() else {
            return self
                .end
                .as_mut()
                .map(|(how, arrival)| (std::mem::replace(how, Ok(())), *arrival));
        };
        let until = end.min(self.taken + out.remaining());
        out.put_slice(&self.bytes[std::mem::replace(&mut self.taken, until)..until]);
        if until == end {
            self.reads.pop_front();
        }
        if self.reads.is_empty() {
            self.bytes.clear();
            self.taken = 0;
        }
        Some((Ok(()), arrival))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_come_out_one_by_one_with_their_stamps_and_then_the_error() {
        let at = |ms| Time::default() + Duration::from_millis(ms);
        let mut inbox = Inbox::default();
        inbox.push(b"first", Arrival { at: at(1), waited: None });
        inbox.push(b"2", Arrival { at: at(2), waited: None });
        inbox.close(Err(io::ErrorKind::ConnectionReset.into()), at(3));
        let taken = [(); 5].map(|()| {
            let mut room = [0; 3];
            let mut out = ReadBuf::new(&mut room);
            let (how, arrival) = inbox.take(&mut out).unwrap();
            (how.ok().map(|()| String::from_utf8_lossy(out.filled()).into_owned()), arrival.at)
        });
        let read = |text: &str, ms| (Some(text.to_owned()), at(ms));
        assert_eq!(
            taken,
            [read("fir", 1), read("st", 1), read("2", 2), (None, at(3)), read("", 3)]
        );
    }
}
