//! All that is asked of the server outside the measured load: probing, metrics, resets and
//! launching.

mod admin;
mod canary;
mod engines;
mod gpu;
mod info;
mod launch;
mod metric;
mod pages;
mod probe;
mod prometheus;
mod reset;
mod scraper;
mod stated_cache;
mod tokenizer;

pub use admin::AdminClient;
pub use canary::{Canary, unseen_prompt};
pub use engines::{EvictionUnit, ResetDepth};
pub use gpu::{GpuMemory, GpuWatch};
pub use info::ServerInfo;
pub use launch::{GUARD_COMMAND, ServerProcess, serve_as_guard};
pub use metric::{Metric, PageReadings, Readings};
pub use pages::PageClient;
pub use probe::Probe;
pub use reset::Reset;
pub use scraper::Scraper;
pub use tokenizer::ServerTokenizer;
