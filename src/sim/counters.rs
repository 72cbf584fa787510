//! What the engine counts for `/metrics`.

use std::cell::Cell;

use super::cache::TierHits;

/// Totals over all replicas.
#[derive(Default)]
pub struct EngineCounters {
    /// The requests that wait for a slot.
    pub waiting: Gauge,
    /// The requests that hold a slot.
    pub running: Gauge,
    pub prompt_tokens: Cell<usize>,
    pub gpu_hit_tokens: Cell<usize>,
    pub offload_hit_tokens: Cell<usize>,
}

impl EngineCounters {
    pub fn add_prompt(&self, tokens: usize, hits: TierHits) {
        self.prompt_tokens.update(|total| total + tokens);
        self.gpu_hit_tokens.update(|total| total + hits.gpu);
        self.offload_hit_tokens.update(|total| total + hits.offload);
    }
}

#[derive(Default)]
pub struct Gauge {
    count: Cell<usize>,
}

impl Gauge {
    pub fn get(&self) -> usize {
        self.count.get()
    }

    /// Adds one to the gauge until the guard is dropped.
    pub fn enter(&self) -> GaugeGuard<'_> {
        self.count.update(|count| count + 1);
        GaugeGuard { gauge: self }
    }
}

/// Lowers its gauge when dropped, because a client may hang up at any await.
pub struct GaugeGuard<'a> {
    gauge: &'a Gauge,
}

impl Drop for GaugeGuard<'_> {
    fn drop(&mut self) {
        self.gauge.count.update(|count| count - 1);
    }
}
