//! What outlasts one run of several, and what a signal handler needs to know of it.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::base::cancel::CancelToken;
use crate::base::error::Result;
use crate::load::WorkerKind;
use crate::server::ServerProcess;
use crate::spec::RunSpec;
use crate::transport::Secrets;

/// Gives the arguments that would repeat a run, for its report to show.
pub type CommandWriter = fn(&RunSpec) -> Vec<String>;

pub struct Session {
    pub cancel: CancelToken,
    pub(super) worker_kind: WorkerKind,
    pub(super) command_writer: CommandWriter,
    state: Mutex<SessionState>,
    /// A launched server is kept for the next run, which uses it if its command is the same.
    launched: Mutex<Option<LaunchedServer>>,
}

/// What would be lost if the process ended now.
#[derive(Clone, Copy, PartialEq)]
pub enum SessionState {
    /// Nothing has been measured since the last run was finished.
    Preparing,
    /// A load or its audit is under way.
    Unsaved,
    /// The run folder has its results. What is left is to print them, and to write the outputs that
    /// `report` could write too.
    Saved,
}

#[derive(Clone)]
struct LaunchedServer {
    command: String,
    server: Arc<ServerProcess>,
}

impl Session {
    pub fn for_command(command_writer: CommandWriter) -> Self {
        Self::new(CancelToken::new(), WorkerKind::Process, command_writer)
    }

    /// No command would repeat a program's run, so its report shows none.
    pub fn for_library(cancel: CancelToken) -> Self {
        Self::new(cancel, WorkerKind::Thread, |_| Vec::new())
    }

    fn new(cancel: CancelToken, worker_kind: WorkerKind, command_writer: CommandWriter) -> Self {
        Self {
            cancel,
            worker_kind,
            command_writer,
            state: Mutex::new(SessionState::Preparing),
            launched: Mutex::default(),
        }
    }

    pub fn state(&self) -> SessionState {
        *self.state.lock().expect("no holder panics")
    }

    pub(super) fn set_state(&self, state: SessionState) {
        *self.state.lock().expect("no holder panics") = state;
    }

    /// Returns the server that this command has launched, if it still runs. Any other is stopped.
    pub(super) fn reuse_server(&self, command: &str) -> Option<Arc<ServerProcess>> {
        let launched = self.launched().clone()?;
        if launched.command == command && launched.server.check_running().is_ok() {
            return Some(launched.server);
        }
        self.stop_server();
        None
    }

    pub(super) fn launch_server(
        &self,
        command: &str,
        log: &Path,
        secrets: Secrets,
    ) -> Result<Arc<ServerProcess>> {
        // The lock is taken first, so that a signal during the start finds the server to stop.
        let mut launched = self.launched();
        let server = Arc::new(ServerProcess::start(command, log, secrets)?);
        *launched = Some(LaunchedServer { command: command.to_owned(), server: server.clone() });
        Ok(server)
    }

    /// Returns once the launched server is gone, if there is one.
    pub fn stop_server(&self) {
        let launched = self.launched().clone();
        if let Some(launched) = launched {
            launched.server.stop();
        }
    }

    fn launched(&self) -> MutexGuard<'_, Option<LaunchedServer>> {
        self.launched.lock().expect("no holder panics")
    }
}
