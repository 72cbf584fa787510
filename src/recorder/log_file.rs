//! The log on disk, which only ever holds whole lines and which only its owner can read.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crossbeam_channel::Receiver;

use super::capture::Capture;
use super::line::{LINE_START, to_line};
use crate::base::error::{Error, Result};
use crate::base::files::{cannot_write, is_device_or_pipe, is_standard_stream};

const ONLY_OWNER: u32 = 0o600;

pub struct LogFile {
    path: PathBuf,
    file: File,
}

#[derive(Default)]
pub struct LogCounts {
    pub saved: u64,
    pub lost: u64,
}

impl LogFile {
    /// A log that exists is added to, and any other file is refused.
    pub fn open(path: &Path) -> Result<Self> {
        if is_standard_stream(path) {
            return Err(Error::usage("-o: stdout is for the proxy's URL").hint("name a file"));
        }
        let is_file = !is_device_or_pipe(path);
        let unwritable = |error| Error::usage(cannot_write(path, &error).message);
        let mut options = File::options();
        options.read(is_file).append(true).create(true).mode(ONLY_OWNER);
        let mut log = Self { path: path.into(), file: options.open(path).map_err(unwritable)? };
        if is_file && !log.prepare().map_err(unwritable)? {
            let problem =
                format!("{} exists, and is not a log of `convbench record`", path.display());
            return Err(Error::usage(problem).hint("name another file"));
        }
        Ok(log)
    }

    /// Returns false if the file holds something else.
    fn prepare(&mut self) -> io::Result<bool> {
        let mut start = [0; LINE_START.len()];
        let num_read = self.file.read_at(&mut start, 0)?;
        if !LINE_START.as_bytes().starts_with(&start[..num_read]) {
            return Ok(false);
        }
        self.file.set_permissions(Permissions::from_mode(ONLY_OWNER))?;
        self.mend_last_line()?;
        Ok(true)
    }

    /// A proxy that was killed may have left half a line, which must not end up in the middle. A
    /// line that lacks only its line break is kept.
    fn mend_last_line(&mut self) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        let line_start = self.last_line_start(length)?;
        let mut last_line = vec![0; (length - line_start) as usize];
        self.file.read_exact_at(&mut last_line, line_start)?;
        if serde_json::from_slice::<serde::de::IgnoredAny>(&last_line).is_ok() {
            self.file.write_all(b"\n")
        } else {
            self.file.set_len(line_start)
        }
    }

    /// The offset after the last line break, or 0 if there is none. The file is read backwards,
    /// since a log may take gigabytes.
    fn last_line_start(&self, length: u64) -> io::Result<u64> {
        let mut buffer = vec![0; 1 << 16];
        let mut end = length;
        while end > 0 {
            let start = end.saturating_sub(buffer.len() as u64);
            let block = &mut buffer[..(end - start) as usize];
            self.file.read_exact_at(block, start)?;
            if let Some(position) = memchr::memrchr(b'\n', block) {
                return Ok(start + position as u64 + 1);
            }
            end = start;
        }
        Ok(0)
    }

    /// Saves captures until no more can come. `warn` is told of the first loss after each success.
    pub fn save_all(mut self, captures: Receiver<Capture>, warn: impl Fn(&str)) -> LogCounts {
        let mut counts = LogCounts::default();
        let mut is_losing = false;
        for capture in captures {
            let problem = match (capture.request.get(), capture.response.get()) {
                (Some(request), Some(response)) => {
                    let Some(line) = to_line(&capture, request, response) else { continue };
                    let written = self.append(format!("{line}\n").as_bytes());
                    written.err().map(|error| cannot_write(&self.path, &error).message)
                }
                _ => Some("too much is waiting to be saved".to_owned()),
            };
            let Some(problem) = problem else {
                counts.saved += 1;
                is_losing = false;
                continue;
            };
            counts.lost += 1;
            if !is_losing {
                warn(&format!("Requests still pass, but are not saved: {problem}."));
            }
            is_losing = true;
        }
        counts
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let length = self.file.metadata()?.len();
        let written = self.file.write_all(line);
        if written.is_err() {
            let _ = self.file.set_len(length);
        }
        written
    }
}
