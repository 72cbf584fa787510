//! Emptying a server's prefix cache.

use std::time::Duration;

use serde_json::Value;

use super::{PageClient, ServerInfo};
use crate::base::error::{Error, Result};

/// A server refuses while it still holds the blocks of a request that has only just ended.
const TRIES: u32 = 4;
const PAUSE: Duration = Duration::from_millis(250);
const MOST_SLOTS: u32 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum ResetDepth {
    GpuTier,
    AllTiers,
}

pub struct Reset {
    pages: PageClient,
    engine: Option<String>,
    slots: u32,
}

impl Reset {
    pub fn new(pages: PageClient, server: &ServerInfo) -> Self {
        Self {
            pages,
            engine: server.engine.clone(),
            slots: server.cache.slots.unwrap_or(1).min(MOST_SLOTS),
        }
    }

    /// Success means only that the server said so.
    pub fn ask(&self, depth: ResetDepth) -> Result<()> {
        let (asked, hint) = match self.engine.as_deref() {
            Some("vllm" | "convbench sim") => {
                (self.vllm(depth), "start vLLM with VLLM_SERVER_DEV_MODE=1")
            }
            Some("sglang") => (self.sglang(depth), "stop other clients of the server"),
            Some("llama.cpp") => {
                (self.llama_cpp(), "start llama.cpp with --slot-save-path DIR and --cache-ram 0")
            }
            _ => (
                self.vllm(depth).or_else(|_| self.sglang(depth)),
                "only vLLM, SGLang and llama.cpp are known to have a reset",
            ),
        };
        asked.map_err(|cause| {
            Error::server(format!("the server's cache could not be reset: {cause}"))
                .hint(format!("{hint}; --cache-isolation run gives a cold start on any server"))
        })
    }

    fn vllm(&self, depth: ResetDepth) -> std::result::Result<(), String> {
        self.post(match depth {
            ResetDepth::GpuTier => "/reset_prefix_cache",
            ResetDepth::AllTiers => "/reset_prefix_cache?reset_external=true",
        })
    }

    fn sglang(&self, depth: ResetDepth) -> std::result::Result<(), String> {
        self.post("/flush_cache?timeout=10")?;
        if depth == ResetDepth::AllTiers {
            // It is refused where there is no storage tier to clear.
            let _ = self.pages.post("/hicache/storage-backend/clear");
        }
        Ok(())
    }

    fn llama_cpp(&self) -> std::result::Result<(), String> {
        (0..self.slots).try_for_each(|slot| self.post(&format!("/slots/{slot}?action=erase")))
    }

    fn post(&self, path: &str) -> std::result::Result<(), String> {
        for _ in 0..TRIES {
            let body = self.pages.post(path).map_err(|cause| format!("POST {path}: {cause}"))?;
            if !serde_json::from_str::<Value>(&body).is_ok_and(|body| body["success"] == false) {
                return Ok(());
            }
            std::thread::sleep(PAUSE);
        }
        Err(format!(
            "POST {path} answers success: false, as it does while other requests are running"
        ))
    }
}
