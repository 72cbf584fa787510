//! What is kept of an exchange while it passes.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_channel::Sender;
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use url::Url;

/// The bodies that are passing, or that wait for a slow disk, may take this much memory together.
const MOST_HELD_BYTES: usize = 512 << 20;

static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);

pub struct Capture {
    pub timestamp: Timestamp,
    pub began: Instant,
    pub url: Url,
    /// They show which texts are credentials, and are never saved.
    pub headers: HeaderMap,
    pub request: HeldBytes,
    pub status: Option<StatusCode>,
    pub response: HeldBytes,
    pub ended: Option<Instant>,
    /// Why the upstream server gave no whole reply.
    pub error: Option<String>,
}

/// A copy of a body, which is given up if too much is held already.
#[derive(Default)]
pub struct HeldBytes {
    bytes: Vec<u8>,
    is_given_up: bool,
}

/// Both bodies of an exchange hold this. Once neither passes any more, the capture goes to the log.
pub struct SharedCapture {
    capture: Mutex<Option<Capture>>,
    to_log: Sender<Capture>,
}

impl HeldBytes {
    pub fn add(&mut self, data: &[u8]) {
        if self.is_given_up || HELD_BYTES.load(Ordering::Relaxed) + data.len() > MOST_HELD_BYTES {
            *self = Self { bytes: Vec::new(), is_given_up: true };
            return;
        }
        HELD_BYTES.fetch_add(data.len(), Ordering::Relaxed);
        self.bytes.extend_from_slice(data);
    }

    pub fn get(&self) -> Option<&[u8]> {
        if self.is_given_up { None } else { Some(&self.bytes) }
    }
}

impl Drop for HeldBytes {
    fn drop(&mut self) {
        HELD_BYTES.fetch_sub(self.bytes.len(), Ordering::Relaxed);
    }
}

impl SharedCapture {
    pub fn new(url: Url, headers: HeaderMap, to_log: Sender<Capture>) -> Arc<Self> {
        let capture = Capture {
            timestamp: Timestamp::now(),
            began: Instant::now(),
            url,
            headers,
            request: HeldBytes::default(),
            status: None,
            response: HeldBytes::default(),
            ended: None,
            error: None,
        };
        Arc::new(Self { capture: Mutex::new(Some(capture)), to_log })
    }

    pub fn update(&self, change: impl FnOnce(&mut Capture)) {
        if let Ok(mut capture) = self.capture.lock()
            && let Some(capture) = capture.as_mut()
        {
            change(capture);
        }
    }
}

impl Drop for SharedCapture {
    fn drop(&mut self) {
        if let Ok(Some(mut capture)) = self.capture.get_mut().map(Option::take) {
            capture.ended.get_or_insert_with(Instant::now);
            let _ = self.to_log.send(capture);
        }
    }
}
