//! The server's cache, and its audit.

use crate::base::error::Result;
use crate::transport::Address;
use crate::workload::IsolationScope;

/// The state in which the run meets the server's cache, and how that cache is audited.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CacheSpec {
    /// What the audit assumes and predicts.
    pub audit: AuditSpec,
    /// Start prompts with a few random words, so that they share a cache only within this scope.
    /// A run has no isolation by default, and the runs of a sweep are isolated from each other.
    pub cache_isolation: Option<IsolationScope>,
    /// Empty every tier of the server's cache before the run, and check that it worked.
    pub reset_cache: bool,
    /// Empty the GPU tier after the warm-up step, so that later turns reload from offload.
    pub reset_after_warmup: bool,
    /// The Prometheus pages to read each second (`--metrics-url`). The default is the server's own.
    pub metrics_urls: Option<Vec<String>>,
    /// The response header in which a router names the replica that answered.
    pub replica_header: Option<String>,
}

impl CacheSpec {
    /// Each of the named pages once. It is None where the server's own page is to be used.
    pub(crate) fn metrics_pages(&self) -> Result<Option<Vec<Address>>> {
        let Some(urls) = &self.metrics_urls else { return Ok(None) };
        let mut pages: Vec<Address> = Vec::new();
        for url in urls {
            let address = Address::parse(url).map_err(|error| error.at("--metrics-url"))?;
            let page = address.or_path("/metrics");
            if pages.iter().all(|known| known.url() != page.url()) {
                pages.push(page);
            }
        }
        Ok(Some(pages))
    }
}

/// What the cache audit assumes and predicts.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AuditSpec {
    /// The step, in tokens, in which the cache hits. The default is the server's own figure, or 1.
    pub cache_block_size: Option<u32>,
    /// Also predict the hit rate of caches of these sizes, in tokens.
    pub cache_sizes: Vec<u64>,
}
