//! One reading of one Prometheus page.

use serde::{Deserialize, Serialize};

use crate::server::Readings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scrape {
    /// From the start of the run.
    pub time_ms: f64,
    /// The page's place in `run.json`'s `cache.metrics_urls`.
    pub source: usize,
    /// None if the page could not be read.
    pub readings: Option<Readings>,
}
