//! `--launch`: a local server that is started for the run, and never outlives it.

mod guard;

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crossbeam_channel::Receiver;

pub use guard::{GUARD_COMMAND, serve_as_guard};

use crate::base::error::{Error, Result};
use crate::base::files::cannot_write;
use crate::base::process::own_binary;
use crate::transport::Secrets;

const LAST_LINES_SHOWN: usize = 10;
const LONGEST_LINE_BYTES: u64 = 1 << 20;
/// How long the log may take to drain once the server is gone.
const LOG_PATIENCE: Duration = Duration::from_secs(1);

pub struct Launched {
    guard: Mutex<Child>,
    log_path: PathBuf,
    last_lines: Arc<Mutex<VecDeque<String>>>,
    /// Disconnects when the log is complete.
    log_ended: Receiver<()>,
}

impl Launched {
    pub fn start(command: &str, log_path: &Path, secrets: Secrets) -> Result<Self> {
        let log = File::create(log_path).map_err(|error| cannot_write(log_path, &error))?;
        let spawn = || {
            let (output, into_output) = io::pipe()?;
            let mut guard = own_binary(GUARD_COMMAND)?;
            // In a group of its own, a Ctrl-C does not take the server away from requests in flight.
            guard
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(into_output.try_clone()?)
                .stderr(into_output);
            let mut guard = guard.spawn()?;
            // Over the pipe, since the command may hold a key.
            guard
                .stdin
                .as_mut()
                .expect("it was piped")
                .write_all(format!("{command}\0").as_bytes())?;
            io::Result::Ok((guard, output))
        };
        let (guard, output) = spawn()
            .map_err(|error| Error::server(format!("--launch: cannot start it: {error}")))?;

        let (last_lines, (open_while_logging, log_ended)) =
            (Arc::default(), crossbeam_channel::bounded(0));
        let kept = Arc::clone(&last_lines);
        std::thread::spawn(move || {
            copy_log(output, log, &secrets, &kept);
            drop(open_while_logging);
        });
        Ok(Self { guard: Mutex::new(guard), log_path: log_path.into(), last_lines, log_ended })
    }

    /// Fails with the server's last words if it has exited.
    pub fn check_running(&self) -> Result<()> {
        if matches!(lock(&self.guard).try_wait(), Ok(None)) {
            return Ok(());
        }
        let _ = self.log_ended.recv_timeout(LOG_PATIENCE);
        let last_words: String =
            lock(&self.last_lines).iter().map(|line| format!("\n  {}", line.trim_end())).collect();
        Err(Error::server(format!("the launched server has exited. Its log ends:{last_words}"))
            .hint(format!("the whole log is {}", self.log_path.display())))
    }

    /// Returns once the server and all that it started are gone.
    pub fn stop(&self) {
        // Waiting closes the guard's standard input, which is its signal.
        let _ = lock(&self.guard).wait();
        let _ = self.log_ended.recv_timeout(LOG_PATIENCE);
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        self.stop();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Servers log their own arguments, keys included. A full disk must not stop the reading, or the
/// server would block.
fn copy_log(
    output: impl Read,
    mut log: File,
    secrets: &Secrets,
    last_lines: &Mutex<VecDeque<String>>,
) {
    let (mut output, mut bytes) = (BufReader::new(output), Vec::new());
    while output
        .by_ref()
        .take(LONGEST_LINE_BYTES)
        .read_until(b'\n', &mut bytes)
        .is_ok_and(|count| count > 0)
    {
        let line = secrets.scrub(&String::from_utf8_lossy(&bytes));
        let _ = log.write_all(line.as_bytes());
        let mut last_lines = lock(last_lines);
        last_lines.push_back(line.chars().take(300).collect());
        if last_lines.len() > LAST_LINES_SHOWN {
            last_lines.pop_front();
        }
        bytes.clear();
    }
}
