//! Emptying a server's prefix cache.

use super::engines::{ResetDepth, ResetMethod, ResetRequest};
use super::info::ServerInfo;
use super::pages::PageClient;
use crate::base::error::{Error, Result};

/// Each slot takes a request to erase, so the count that a server states is capped.
const MAX_SLOTS: u32 = 1024;

pub struct Reset {
    pages: PageClient,
    method: ResetMethod,
    slots: u32,
}

impl Reset {
    pub fn new(pages: PageClient, server: &ServerInfo) -> Self {
        Self {
            pages,
            method: server.engine_spec().reset,
            slots: server.cache.slots.unwrap_or(1).min(MAX_SLOTS),
        }
    }

    /// Asks the server to empty its cache. Success means only that the server said that it did.
    pub fn send(&self, depth: ResetDepth) -> Result<()> {
        let request = ResetRequest { pages: &self.pages, depth, slots: self.slots };
        let ResetMethod { send, hint } = self.method;
        send(&request).map_err(|cause| {
            Error::server(format!("the server's cache could not be reset: {cause}"))
                .hint(format!("{hint}; --cache-isolation run gives a cold start on any server"))
        })
    }
}
