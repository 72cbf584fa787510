//! Ctrl-C and its kin, which cancel the session's run.

use std::sync::{Arc, Weak};

use nix::sys::signal::{SigHandler, Signal, signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::flags::arguments_for;
use crate::base::error::{Error, Exit, Result};
use crate::report::console;
use crate::run::{Session, SessionState};

/// Calls `work` with a session that signals cancel. A launched server is stopped before it returns.
pub fn with_session(work: impl FnOnce(&Session) -> Result<Exit>) -> Result<Exit> {
    let session = Arc::new(Session::for_command(arguments_for));
    // Catching SIGXFSZ turns a limit on file size into a failed write, like a full disk.
    let mut caught = vec![SIGINT, SIGTERM, SIGXFSZ];
    if !is_under_nohup() {
        caught.push(SIGHUP);
    }
    let signals = Signals::new(caught)
        .map_err(|error| Error::system(format!("cannot handle signals: {error}")))?;
    let watched = Arc::downgrade(&session);
    std::thread::spawn(move || handle(signals, &watched));

    let result = work(&session);
    // Dropping the session would not stop the server while the signal handler holds it too.
    session.stop_server();
    match (result, session.cancel.signal()) {
        // A signal stops a launched server, and the failure that follows is not the news.
        (Err(_), Some(signal)) => Ok(Exit::Signal(signal)),
        (result, _) => result,
    }
}

fn handle(mut signals: Signals, session: &Weak<Session>) {
    for number in signals.forever() {
        if number == SIGXFSZ {
            continue;
        }
        if let Some(session) = session.upgrade() {
            console::stop_waiting_for_readers();
            session.cancel.cancel_by_signal(number);
            let ends_in_order = match session.state() {
                SessionState::Preparing => false,
                SessionState::Unsaved => true,
                // A second signal is the way out of an output or a terminal that blocks.
                SessionState::Saved => session.cancel.times_cancelled() == 1,
            };
            if ends_in_order {
                continue;
            }
            session.stop_server();
        }
        std::process::exit(Exit::Signal(number).code().into());
    }
}

fn is_under_nohup() -> bool {
    // SAFETY: ignoring a signal runs no handler, and no handler of ours is installed yet.
    matches!(unsafe { signal(Signal::SIGHUP, SigHandler::SigIgn) }, Ok(SigHandler::SigIgn))
}
