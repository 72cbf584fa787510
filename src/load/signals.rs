//! Ctrl-C and its kin, as messages to the coordinator.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crossbeam_channel::Receiver;
use nix::sys::signal::{SigHandler, Signal, signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::base::error::{Error, Exit, Result};
use crate::server::Launched;

pub struct Signals {
    /// Each signal's name.
    pub(super) arrivals: Receiver<&'static str>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    taken_over: AtomicBool,
    first: OnceLock<i32>,
    count: AtomicUsize,
    launched: Mutex<Weak<Launched>>,
}

impl Signals {
    /// Until the load starts there is nothing to save, and a signal ends the process.
    pub fn install() -> Result<Self> {
        let hang_up = Some(SIGHUP).filter(|_| !is_under_nohup());
        let mut signals = signal_hook::iterator::Signals::new(
            [SIGINT, SIGTERM, SIGXFSZ].into_iter().chain(hang_up),
        )
        .map_err(|error| Error::system(format!("cannot handle signals: {error}")))?;
        let (sender, arrivals) = crossbeam_channel::unbounded();
        let state = Arc::<State>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            // Catching SIGXFSZ turns a limit on file size into a failed write, like a full disk.
            for number in signals.forever().filter(|&number| number != SIGXFSZ) {
                shared.first.get_or_init(|| number);
                if !shared.taken_over.load(SeqCst) {
                    let launched = shared.launched.lock().expect("no holder panics").upgrade();
                    launched.inspect(|server| server.stop());
                    std::process::exit(Exit::Signal(number).code().into());
                }
                shared.count.fetch_add(1, SeqCst);
                let _ = sender.send(Signal::try_from(number).map_or("a signal", Signal::as_str));
            }
        });
        Ok(Self { arrivals, state })
    }

    /// For a program that handles its own.
    pub fn none() -> Self {
        Self { arrivals: crossbeam_channel::never(), state: Arc::default() }
    }

    /// A signal before the load stops this server first.
    pub fn stop_on_exit(&self, server: &Arc<Launched>) {
        *self.state.launched.lock().expect("no holder panics") = Arc::downgrade(server);
    }

    pub(super) fn take_over(&self) {
        self.state.taken_over.store(true, SeqCst);
    }

    /// Call when a run has been saved, and another is to be prepared.
    pub fn hand_back(&self) {
        self.state.taken_over.store(false, SeqCst);
    }

    pub fn first(&self) -> Option<i32> {
        self.state.first.get().copied()
    }

    pub fn count(&self) -> usize {
        self.state.count.load(SeqCst)
    }
}

fn is_under_nohup() -> bool {
    // SAFETY: ignoring a signal runs no handler, and no handler of ours is installed yet.
    matches!(unsafe { signal(Signal::SIGHUP, SigHandler::SigIgn) }, Ok(SigHandler::SigIgn))
}
