//! Stopping a run from outside it.

use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use nix::sys::signal::Signal;

use super::error::{Error, Result};

/// Stops a run from another thread. Clones share one state, and a token stays cancelled for good.
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<CancelState>);

#[derive(Debug, Default)]
struct CancelState {
    requests: AtomicUsize,
    first_signal: OnceLock<i32>,
}

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts no further request, and gives those in flight ten seconds to finish. A second call
    /// gives them up at once. Either way, the run saves and returns what it has measured.
    pub fn cancel(&self) {
        self.0.requests.fetch_add(1, SeqCst);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.times_cancelled() > 0
    }

    pub(crate) fn cancel_by_signal(&self, number: i32) {
        self.0.first_signal.get_or_init(|| number);
        self.cancel();
    }

    pub(crate) fn times_cancelled(&self) -> usize {
        self.0.requests.load(SeqCst)
    }

    /// The number of the first signal that cancelled it.
    pub(crate) fn signal(&self) -> Option<i32> {
        self.0.first_signal.get().copied()
    }

    pub(crate) fn signal_name(&self) -> Option<&'static str> {
        Some(Signal::try_from(self.signal()?).map_or("a signal", Signal::as_str))
    }

    /// Fails once it is cancelled. This is for the steps before the load, which have nothing to save.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }
}
