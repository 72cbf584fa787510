//! A file of JSON lines that one thread appends to while others read it.
//!
//! What a full disk refuses is kept in memory, and readers get it as if it had been written. A
//! failed write stops the load, so that is never much, and the run still has all of its results.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::json::{damaged, parse_line, write_lines};
use crate::base::error::Result;
use crate::base::files::{cannot_read, cannot_write};

pub struct LineLog {
    path: PathBuf,
    file: File,
    state: Mutex<LogState>,
}

#[derive(Default)]
struct LogState {
    saved_bytes: u64,
    /// This counts the lines that were appended, and are whole on disk.
    saved_lines: u64,
    /// These bytes follow the saved ones.
    unsaved: Vec<u8>,
}

impl LineLog {
    /// Fails if the file exists. `mode` gives its permissions.
    pub(super) fn create(path: &Path, mode: u32) -> io::Result<Self> {
        let file =
            File::options().read(true).append(true).create_new(true).mode(mode).open(path)?;
        Ok(Self { path: path.to_owned(), file, state: Mutex::default() })
    }

    /// It is opened for writing too, since NFS grants no exclusive lock otherwise.
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).append(true).open(path)?;
        let state = LogState { saved_bytes: file.metadata()?.len(), ..LogState::default() };
        Ok(Self { path: path.to_owned(), file, state: Mutex::new(state) })
    }

    pub(super) fn file(&self) -> &File {
        &self.file
    }

    pub fn next_lines(&self) -> NextLines<'_> {
        NextLines { log: self, start: self.end(), bytes: Vec::new() }
    }

    /// The write is not buffered, so that the lines outlive a kill. Only the first write that fails
    /// is an error, and nothing more goes to the disk after it.
    fn append(&self, lines: Vec<u8>) -> Result<()> {
        let mut state = self.state();
        if !state.unsaved.is_empty() {
            state.unsaved.extend(lines);
            return Ok(());
        }
        let mut rest = &lines[..];
        while !rest.is_empty() {
            match (&self.file).write(rest) {
                Ok(count) => {
                    state.saved_bytes += count as u64;
                    state.saved_lines += memchr::memchr_iter(b'\n', &rest[..count]).count() as u64;
                    rest = &rest[count..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    state.unsaved = rest.to_vec();
                    return Err(cannot_write(&self.path, &error));
                }
            }
        }
        Ok(())
    }

    pub fn saved_lines(&self) -> u64 {
        self.state().saved_lines
    }

    /// The offset at which the next line will start.
    pub fn end(&self) -> u64 {
        let state = self.state();
        state.saved_bytes + state.unsaved.len() as u64
    }

    pub(super) fn bytes_from(&self, offset: u64) -> LogBytes<'_> {
        LogBytes { log: self, offset }
    }

    /// The offset must be that of a line's start.
    pub fn lines_from(&self, offset: u64) -> LineReader<'_> {
        let bytes = BufReader::new(self.bytes_from(offset));
        LineReader { path: &self.path, bytes, offset, line: Vec::new() }
    }

    /// Reads the one line that takes these bytes.
    pub fn line_in<T: DeserializeOwned>(&self, bytes: &Range<u64>) -> Result<T> {
        let mut line = vec![0; (bytes.end - bytes.start) as usize];
        let read = self.bytes_from(bytes.start).read_exact(&mut line);
        read.map_err(|error| cannot_read(&self.path, &error))?;
        parse_line(&line).map_err(|error| damaged(&self.path, &error))
    }

    fn state(&self) -> MutexGuard<'_, LogState> {
        self.state.lock().expect("no holder panics")
    }
}

/// Lines that are to be appended in one write.
pub struct NextLines<'a> {
    log: &'a LineLog,
    start: u64,
    bytes: Vec<u8>,
}

impl NextLines<'_> {
    /// Returns the bytes that the line will take in the log.
    pub fn add(&mut self, item: &impl Serialize) -> Range<u64> {
        let start = self.start + self.bytes.len() as u64;
        write_lines(&mut self.bytes, &[item]).expect("plain data serialises");
        start..self.start + self.bytes.len() as u64
    }

    pub fn append(self) -> Result<()> {
        self.log.append(self.bytes)
    }
}

pub(super) struct LogBytes<'a> {
    log: &'a LineLog,
    offset: u64,
}

impl Read for LogBytes<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = self.log.state();
        let count = if self.offset < state.saved_bytes {
            let available = (state.saved_bytes - self.offset).min(buffer.len() as u64);
            // The writer must not wait for a reader's disk access.
            drop(state);
            self.log.file.read_at(&mut buffer[..available as usize], self.offset)?
        } else {
            let start = (self.offset - state.saved_bytes) as usize;
            state.unsaved.get(start..).unwrap_or_default().read(buffer)?
        };
        self.offset += count as u64;
        Ok(count)
    }
}

/// After it has reached the log's end, it goes on with whatever is appended later.
pub struct LineReader<'a> {
    path: &'a Path,
    bytes: BufReader<LogBytes<'a>>,
    offset: u64,
    line: Vec<u8>,
}

impl LineReader<'_> {
    /// The offset of the line that `read` gives next.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Returns None at the log's end, and for a last line that a kill has cut.
    pub fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.line.clear();
        let read = self.bytes.read_until(b'\n', &mut self.line);
        self.offset += read.map_err(|error| cannot_read(self.path, &error))? as u64;
        if !self.line.ends_with(b"\n") {
            return Ok(None);
        }
        parse_line(&self.line).map(Some).map_err(|error| damaged(self.path, &error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_follows_the_log_and_gets_what_the_disk_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut log = LineLog::create(&path, 0o600).unwrap();
        let append = |log: &LineLog, numbers: &[u32]| {
            let mut lines = log.next_lines();
            let places = Vec::from_iter(numbers.iter().map(|number| lines.add(number)));
            lines.append().map(|()| places)
        };
        assert_eq!(append(&log, &[1, 22]).unwrap(), [0..2, 2..5]);
        // A descriptor that is only for reading fails every write, as a full disk does.
        log.file = File::open(&path).unwrap();

        let mut reader = log.lines_from(0);
        assert_eq!([(); 3].map(|()| reader.read().unwrap()), [Some(1), Some(22), None]);
        assert!(append(&log, &[333]).is_err());
        append(&log, &[4]).unwrap();
        assert_eq!([(); 3].map(|()| reader.read().unwrap()), [Some(333), Some(4), None]);
        assert_eq!((log.saved_lines(), log.line_in::<u32>(&(2..5)).unwrap()), (2, 22));
    }
}
