//! All that is asked of the server outside the measured load: probing, metrics, resets and
//! launching.

mod admin;
mod canary;
mod gpu;
mod info;
mod launch;
mod metrics;
mod pages;
mod probe;
mod reset;

pub use admin::AdminClient;
pub use canary::{Canary, unseen_prompt};
pub use gpu::{GpuMemory, GpuWatch};
pub use info::ServerInfo;
pub use launch::{GUARD_COMMAND, Launched, serve_as_guard};
pub use metrics::{Metric, Readings, Scraper};
pub use pages::PageClient;
pub use probe::Probe;
pub use reset::{Reset, ResetDepth};
