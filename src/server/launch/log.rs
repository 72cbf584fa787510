//! A launched server's output, which a thread copies to a file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crossbeam_channel::Receiver;

use crate::transport::Secrets;

const LAST_LINES_KEPT: usize = 10;
const KEPT_LINE_CHARS: usize = 300;
/// A longer line is copied in pieces of this size.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How long the log may take to drain once the server is gone.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);

pub struct ServerLog {
    last_lines: Arc<Mutex<VecDeque<String>>>,
    /// This channel disconnects when the log is complete.
    ended: Receiver<()>,
}

impl ServerLog {
    pub fn start(output: PipeReader, file: File, secrets: Secrets) -> Self {
        let last_lines = Arc::default();
        let thread_lines = Arc::clone(&last_lines);
        let (open_while_copying, ended) = crossbeam_channel::bounded(0);
        std::thread::spawn(move || {
            copy_lines(output, file, &secrets, &thread_lines);
            drop(open_while_copying);
        });
        Self { last_lines, ended }
    }

    pub fn wait_until_drained(&self) {
        let _ = self.ended.recv_timeout(DRAIN_TIMEOUT);
    }

    /// The last lines of the log, each indented and after a line break.
    pub fn indented_tail(&self) -> String {
        let last_lines = self.last_lines.lock().unwrap_or_else(PoisonError::into_inner);
        last_lines.iter().map(|line| format!("\n  {}", line.trim_end())).collect()
    }
}

fn copy_lines(
    output: PipeReader,
    mut file: File,
    secrets: &Secrets,
    last_lines: &Mutex<VecDeque<String>>,
) {
    let mut output = BufReader::new(output);
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        let read = output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes);
        if matches!(read, Ok(0) | Err(_)) {
            return;
        }
        // Servers log their own arguments, keys included.
        let line = secrets.scrub(&String::from_utf8_lossy(&bytes));
        // A full disk must not stop the reading, or the server would block.
        let _ = file.write_all(line.as_bytes());

        let mut last_lines = last_lines.lock().unwrap_or_else(PoisonError::into_inner);
        last_lines.push_back(line.chars().take(KEPT_LINE_CHARS).collect());
        if last_lines.len() > LAST_LINES_KEPT {
            last_lines.pop_front();
        }
    }
}
