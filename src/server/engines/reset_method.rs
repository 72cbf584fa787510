//! How an engine is asked to empty its prefix cache.

use std::time::Duration;

use serde_json::Value;

use crate::server::pages::PageClient;

/// A server refuses while it still holds the blocks of a request that has only just ended, so a
/// refused reset is tried again.
const TRIES: u32 = 4;
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub enum ResetDepth {
    GpuTier,
    AllTiers,
}

#[derive(Clone, Copy)]
pub struct ResetMethod {
    /// Makes the engine's calls. The error is the cause, fit to be shown.
    pub send: fn(&ResetRequest) -> Result<(), String>,
    /// What the user can do if the reset fails.
    pub hint: &'static str,
}

pub struct ResetRequest<'a> {
    pub pages: &'a PageClient,
    pub depth: ResetDepth,
    /// How many slots the server has, for an engine that erases them one by one.
    pub slots: u32,
}

impl ResetRequest<'_> {
    /// Posts to one of the server's pages, and tries again while it answers `success: false`.
    pub fn post(&self, path: &str) -> Result<(), String> {
        for _ in 0..TRIES {
            let body = self.pages.post(path).map_err(|cause| format!("POST {path}: {cause}"))?;
            if !is_refusal(&body) {
                return Ok(());
            }
            std::thread::sleep(PAUSE);
        }
        Err(format!(
            "POST {path} answers success: false, as it does while other requests are running"
        ))
    }
}

fn is_refusal(body: &str) -> bool {
    serde_json::from_str::<Value>(body).is_ok_and(|json| json["success"] == false)
}
