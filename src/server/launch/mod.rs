//! `--launch`: a local server that is started for the run, and never outlives it.

mod guard;
mod log;

use std::fs::File;
use std::io::{self, PipeReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use guard::{GUARD_COMMAND, serve_as_guard};
use log::ServerLog;

use crate::base::error::{Error, Result};
use crate::base::files::cannot_write;
use crate::base::process::own_binary;
use crate::transport::Secrets;

/// A launched server. Dropping this stops it.
pub struct ServerProcess {
    /// The guard process, which runs for as long as the server does.
    guard: Mutex<Child>,
    log: ServerLog,
    log_path: PathBuf,
}

impl ServerProcess {
    pub fn start(command: &str, log_path: &Path, secrets: Secrets) -> Result<Self> {
        let log_file = File::create(log_path).map_err(|error| cannot_write(log_path, &error))?;
        let (guard, output) = spawn_guard(command)
            .map_err(|error| Error::server(format!("--launch: cannot start it: {error}")))?;
        Ok(Self {
            guard: Mutex::new(guard),
            log: ServerLog::start(output, log_file, secrets),
            log_path: log_path.into(),
        })
    }

    /// Fails with the end of the server's log if the server has exited.
    pub fn check_running(&self) -> Result<()> {
        if matches!(self.guard_process().try_wait(), Ok(None)) {
            return Ok(());
        }
        self.log.wait_until_drained();
        let tail = self.log.indented_tail();
        Err(Error::server(format!("the launched server has exited. Its log ends:{tail}"))
            .hint(format!("the whole log is {}", self.log_path.display())))
    }

    /// Returns once the server and all that it started are gone.
    pub fn stop(&self) {
        // Waiting closes the guard's standard input, which is its signal to stop the server.
        let _ = self.guard_process().wait();
        self.log.wait_until_drained();
    }

    fn guard_process(&self) -> MutexGuard<'_, Child> {
        self.guard.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Starts a guard that runs the command. Also returns the pipe that has the output of both.
fn spawn_guard(command: &str) -> io::Result<(Child, PipeReader)> {
    let (output, output_writer) = io::pipe()?;
    let mut guard = own_binary(GUARD_COMMAND)?
        // In a group of its own, a Ctrl-C does not take the server away from requests in flight.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(output_writer.try_clone()?)
        .stderr(output_writer)
        .spawn()?;
    // The command goes over the pipe and not in an argument, since it may hold a key.
    let input = guard.stdin.as_mut().expect("it was piped");
    input.write_all(format!("{command}\0").as_bytes())?;
    Ok((guard, output))
}
