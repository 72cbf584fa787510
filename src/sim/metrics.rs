//! The simulator's `/metrics`, under vLLM's names and summed over its replicas.

use std::cell::Cell;

use super::engine::Engine;

#[derive(Default)]
pub struct Counters {
    pub waiting: Gauge,
    pub running: Gauge,
    /// Prompt tokens, and the hits of each tier.
    tokens: Cell<[usize; 3]>,
}

#[derive(Default)]
pub struct Gauge(Cell<usize>);

/// Counts for as long as it is held, since a client may hang up at any await.
pub struct Entry<'a>(&'a Gauge);

impl Gauge {
    pub fn enter(&self) -> Entry<'_> {
        self.0.update(|count| count + 1);
        Entry(self)
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.0.0.update(|count| count - 1);
    }
}

impl Counters {
    pub fn add_prompt(&self, tokens: usize, hits: [usize; 2]) {
        self.tokens
            .update(|[all, first, second]| [all + tokens, first + hits[0], second + hits[1]]);
    }
}

pub fn page(Engine { config, counters, replicas, .. }: &Engine) -> String {
    let [queries, hits, reloads] = counters.tokens.get();
    let blocks = config.cache_tokens / config.block_size;
    let used: usize = replicas.iter().map(|replica| replica.cache.borrow().blocks_used()).sum();
    let info = format!(
        "cache_config_info{{block_size=\"{}\",num_gpu_blocks=\"{blocks}\"}}",
        config.block_size
    );
    let external = [
        ("external_prefix_cache_queries_total", (queries - hits) as f64),
        ("external_prefix_cache_hits_total", reloads as f64),
    ];
    let samples = [
        (info.as_str(), 1.0),
        ("prefix_cache_queries_total", queries as f64),
        ("prefix_cache_hits_total", hits as f64),
        ("kv_cache_usage_perc", used as f64 / blocks.saturating_mul(replicas.len()).max(1) as f64),
        ("num_requests_running", counters.running.0.get() as f64),
        ("num_requests_waiting", counters.waiting.0.get() as f64),
    ];
    let samples =
        samples.into_iter().chain(external.into_iter().filter(|_| config.offload_tokens > 0));
    samples.map(|(name, value)| format!("vllm:{name} {value}\n")).collect()
}
