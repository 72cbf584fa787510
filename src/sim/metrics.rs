//! The simulator's `/metrics`, under vLLM's names and summed over its replicas.

use super::engine::Engine;

pub fn page(engine: &Engine) -> String {
    let Engine { config, counters, replicas, .. } = engine;
    let prompt_tokens = counters.prompt_tokens.get();
    let gpu_hits = counters.gpu_hit_tokens.get();

    let blocks_per_replica = config.cache_tokens / config.block_size;
    let total_blocks = blocks_per_replica.saturating_mul(replicas.len());
    let used_blocks: usize =
        replicas.iter().map(|replica| replica.cache.borrow().gpu_blocks_in_use()).sum();
    let config_info = format!(
        "cache_config_info{{block_size=\"{}\",num_gpu_blocks=\"{blocks_per_replica}\"}}",
        config.block_size
    );

    let mut page = String::new();
    let mut add = |name: &str, value: f64| page.push_str(&format!("vllm:{name} {value}\n"));
    add(&config_info, 1.0);
    add("prefix_cache_queries_total", prompt_tokens as f64);
    add("prefix_cache_hits_total", gpu_hits as f64);
    add("kv_cache_usage_perc", used_blocks.min(total_blocks) as f64 / total_blocks.max(1) as f64);
    add("num_requests_running", counters.running.get() as f64);
    add("num_requests_waiting", counters.waiting.get() as f64);
    if config.offload_tokens > 0 {
        // The offload tier is asked only for what the GPU tier misses.
        add("external_prefix_cache_queries_total", (prompt_tokens - gpu_hits) as f64);
        add("external_prefix_cache_hits_total", counters.offload_hit_tokens.get() as f64);
    }
    page
}
