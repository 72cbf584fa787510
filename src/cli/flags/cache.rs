//! The server's cache, and its audit.

use clap::Args;
use serde::Serialize;

use crate::cli::values;
use crate::records::Settings;
use crate::workload::IsolationScope;

#[derive(Args, Serialize)]
#[command(next_help_heading = "Cache")]
pub struct CacheFlags {
    #[command(flatten)]
    #[serde(flatten)]
    pub audit: AuditFlags,

    /// Start prompts with a few random words, so that they share a cache only within this scope [default: none]
    #[arg(long, value_name = "SCOPE")]
    pub cache_isolation: Option<IsolationScope>,

    /// Empty every tier of the server's cache before the run, and check that it worked
    #[arg(long)]
    pub reset_cache: bool,

    /// Empty the GPU tier after the warm-up step, so that later turns reload from offload
    #[arg(long, requires = "warmup_step")]
    pub reset_after_warmup: bool,

    /// A Prometheus page to read each second; repeatable; '' for none [default: the server's own]
    #[arg(long, value_name = "URL")]
    #[serde(skip)]
    pub metrics_url: Vec<String>,

    /// The response header in which a router names the replica that answered
    #[arg(long, value_name = "NAME", value_parser = values::header_name)]
    pub replica_header: Option<String>,
}

// Shared by every command that makes a cache audit.
#[derive(Args, Serialize)]
pub struct AuditFlags {
    /// The step in which the server's cache hits [default: the server's own figure, or 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    pub cache_block_size: Option<u32>,

    /// Also predict the hit rate of caches of these sizes, such as 400k,3M
    #[arg(long, value_name = "TOKENS", value_delimiter = ',', value_parser = values::tokens)]
    pub cache_sizes: Vec<usize>,
}

impl AuditFlags {
    pub fn apply_to(&self, settings: &mut Settings) {
        settings.cache_block_size = self.cache_block_size.or(settings.cache_block_size);
        settings.cache_sizes.extend(self.cache_sizes.iter().map(|&size| size as u64));
    }
}
