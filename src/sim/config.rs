//! The simulator's settings.

#[derive(Clone, Debug)]
pub struct SimConfig {
    /// The name that `/v1/models` lists.
    pub model_name: String,
    /// Where the tokenizer came from, or None for the built-in one.
    pub model_root: Option<String>,
    /// The tokens of prompt and answer that one request may hold.
    pub context_length: u32,
    /// The size of each replica's GPU tier.
    pub cache_tokens: usize,
    /// The size of each replica's offload tier, or 0 if there is none.
    pub offload_tokens: usize,
    /// The size of the offload tier's chunks, if it keeps only prompts, and those in chunks.
    pub offload_chunk_size: Option<usize>,
    /// Whether a prefix hits only up to a checkpoint, as in a model with recurrent layers.
    pub checkpoints: bool,
    /// The number of requests that each replica serves at once.
    pub slots: usize,
    /// The tokens in a cache block.
    pub block_size: usize,
    pub replicas: usize,
    pub router: Router,
    /// The tier whose hits change the answer, as a faulty cache would.
    pub corrupt: Option<Tier>,
    /// The time to the first token when the whole prompt is cached.
    pub base_ttft_ms: f64,
    /// The time added for each uncached prompt token.
    pub prefill_us_per_token: f64,
    /// The time added for each prompt token that comes from the offload tier.
    pub reload_us_per_token: f64,
    /// The time between output tokens.
    pub token_gap_ms: f64,
}

impl Default for SimConfig {
    fn default() -> Self {
        Self {
            model_name: "sim".into(),
            model_root: None,
            context_length: 262_144,
            cache_tokens: 1_000_000,
            offload_tokens: 0,
            offload_chunk_size: None,
            checkpoints: false,
            slots: 256,
            block_size: 16,
            replicas: 1,
            router: Router::Sticky,
            corrupt: None,
            base_ttft_ms: 10.0,
            prefill_us_per_token: 50.0,
            reload_us_per_token: 10.0,
            token_gap_ms: 5.0,
        }
    }
}

/// How a request's replica is chosen.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Router {
    /// By the header X-Session-ID, and in turn without it
    Sticky,
    RoundRobin,
    Random,
}

/// A tier of the prefix cache.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Tier {
    Gpu,
    Offload,
}
