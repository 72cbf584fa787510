//! Reads that have been made from a socket, and wait for its task. Each keeps its own stamp.

use std::io;
use std::time::Duration;

use tokio::io::ReadBuf;

use super::system::prefetch;
use crate::base::clock::Time;

/// Beyond this many, bytes stay with the kernel, so that a task that is behind holds the server
/// back.
const MAX_BYTES: usize = 64 << 10;
/// One token's event from vLLM or SGLang fits in this.
const USUAL_EVENT_BYTES: usize = 384;
const CACHE_LINE_BYTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// When the read's last segment came in. Without a kernel stamp, this is when it was read.
    pub at: Time,
    /// How long that segment waited to be read, or None without a kernel stamp. After an answer's
    /// first token, it leaves out the part of a sweep that came before the read.
    pub waited: Option<Duration>,
}

impl Arrival {
    pub(super) fn stamped(stamp: Time, read_at: Time) -> Self {
        Self { at: stamp.min(read_at), waited: Some(read_at - stamp) }
    }

    pub(super) fn unstamped(read_at: Time) -> Self {
        Self { at: read_at, waited: None }
    }
}

#[derive(Default)]
pub struct Inbox {
    /// The bytes of all the reads since the inbox was last empty.
    bytes: Vec<u8>,
    /// How many of the bytes the task has taken.
    taken: usize,
    /// The reads since the inbox was last empty, oldest first.
    reads: Vec<QueuedRead>,
    /// How many of the reads the task has taken in full.
    reads_taken: usize,
    /// How the stream ended, which the task learns after the last read.
    end: Option<StreamEnd>,
}

#[derive(Clone, Copy)]
struct QueuedRead {
    /// Where the read ends in `Inbox::bytes`.
    end: usize,
    arrival: Arrival,
}

struct StreamEnd {
    /// The error that broke the stream, until the task has been told of it.
    error: Option<io::Error>,
    arrival: Arrival,
}

impl Inbox {
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.end.is_none() && self.len() < MAX_BYTES
    }

    /// With many streams, the room for the next read has left the processor's cache since its last
    /// use. This has it fetched while other work goes on.
    pub fn prefetch_room(&mut self) {
        let room = self.bytes.spare_capacity_mut().iter().take(USUAL_EVENT_BYTES);
        for byte in room.step_by(CACHE_LINE_BYTES) {
            prefetch(byte);
        }
        if let Some(entry) = self.reads.spare_capacity_mut().first() {
            prefetch(entry);
        }
    }

    pub fn push(&mut self, bytes: &[u8], arrival: Arrival) {
        self.bytes.extend_from_slice(bytes);
        self.reads.push(QueuedRead { end: self.bytes.len(), arrival });
    }

    /// Notes the end of the stream. The kernel does not stamp that, so its time is when it was
    /// seen.
    pub fn close(&mut self, result: io::Result<()>, seen_at: Time) {
        self.end = Some(StreamEnd { error: result.err(), arrival: Arrival::unstamped(seen_at) });
    }

    /// Moves the oldest read into `out`, or as much of it as fits, and never two reads at once.
    /// After the last read comes the end of the stream, which leaves `out` empty.
    pub fn take(&mut self, out: &mut ReadBuf) -> Option<(io::Result<()>, Arrival)> {
        let Some(&read) = self.reads.get(self.reads_taken) else {
            return self.take_end();
        };
        let until = read.end.min(self.taken + out.remaining());
        out.put_slice(&self.bytes[self.taken..until]);
        self.taken = until;
        if until == read.end {
            self.reads_taken += 1;
        }
        if self.reads_taken == self.reads.len() {
            self.bytes.clear();
            self.reads.clear();
            self.reads_taken = 0;
            self.taken = 0;
        }
        Some((Ok(()), read.arrival))
    }

    fn take_end(&mut self) -> Option<(io::Result<()>, Arrival)> {
        let end = self.end.as_mut()?;
        match end.error.take() {
            Some(error) => Some((Err(error), end.arrival)),
            None => Some((Ok(()), end.arrival)),
        }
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
