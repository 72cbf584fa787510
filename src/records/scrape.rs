//! One reading of one Prometheus page.

use serde::{Deserialize, Serialize};

use crate::server::Readings;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scrape {
    /// When the page was read, from the start of the run.
    pub time_ms: f64,
    /// The page's index in `run.json`'s `cache.metrics_urls`.
    pub source: usize,
    /// The page's values, or `None` if the page could not be read.
    pub readings: Option<Readings>,
}
