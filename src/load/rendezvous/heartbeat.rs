//! The file that a shard keeps rewriting, to show the others that it is alive.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::base::seed::unique_number;

pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

/// Writes a new number to a file at every interval, until it is dropped.
pub struct Heartbeat {
    /// Nothing is ever sent on this channel. Closing it stops the thread.
    _running: Sender<()>,
}

impl Heartbeat {
    pub fn start(path: PathBuf) -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        thread::spawn(move || {
            while receiver.recv_timeout(HEARTBEAT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let _ = fs::write(&path, unique_number().to_string());
            }
        });
        Self { _running: sender }
    }
}
