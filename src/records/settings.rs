//! The settings of a run, as `run.json` and the summary hold them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folder::ExportFormat;

/// Each field has the name and the value of a flag, with defaults filled in and secrets masked.
/// Times are in seconds. A choice that only reports show is kept as its name, so that a folder
/// opens even if it names a choice that this release lacks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub url: String,
    pub served_model_name: String,
    /// An open loop without limits has no number of clients.
    pub num_clients: Option<usize>,
    pub max_active_conversations: Option<usize>,
    pub preset: Option<String>,
    pub users: Option<usize>,
    pub start_at: Option<String>,
    pub duration: Option<f64>,
    pub slo: Vec<String>,
    pub goodput: Option<String>,
    pub token_weights: Option<String>,
    pub gpus: Option<usize>,
    pub gpu_hour_cost: Option<f64>,
    pub percentiles: Vec<f64>,
    pub export: Vec<ExportFormat>,
    pub max_num_requests: Option<u64>,
    pub warmup_percentages: Vec<f64>,
    pub no_stream: bool,
    pub cache_block_size: Option<u32>,
    pub cache_sizes: Vec<u64>,
    pub replica_header: Option<String>,
    pub replica_url: Vec<String>,
    pub route: Option<String>,
    pub verbose: bool,

    pub model: Option<String>,
    pub tokenizer: Option<String>,
    pub format: Option<String>,
    pub strict: bool,
    pub max_turns: Option<usize>,
    pub min_prompt_length: Option<usize>,
    pub max_prompt_length: Option<usize>,
    pub trace_scale: Option<f64>,
    pub prompt_template: Option<String>,
    pub seed: u64,
    pub repeat: bool,
    pub fit_context: Option<String>,
    pub image_patch_size: usize,

    pub api: Option<String>,
    pub context_length: Option<u64>,
    pub affinity_header: Option<String>,
    pub insecure: bool,
    pub launch: Option<String>,
    pub ready_timeout: Option<f64>,
    pub no_test_connection: bool,
    pub connect_timeout: f64,
    pub read_timeout: Option<f64>,
    pub request_timeout_sec: f64,
    pub max_retries: u32,
    pub max_error_rate: Option<f64>,
    pub debug: bool,

    pub arrival_rate: Option<f64>,
    pub burstiness: Option<String>,
    pub think_time: Option<String>,
    pub ramp_up: Option<f64>,
    pub trace_speed: Option<f64>,
    pub idle_cap: Option<f64>,
    pub conversation_sampling: String,
    pub request_rate: f64,
    pub warmup_step: bool,
    pub warmup_max_tokens: Option<u32>,
    pub no_early_stop: bool,
    pub workers: Option<usize>,

    pub limit_min_tokens: i64,
    pub limit_max_tokens: i64,
    pub send_conversation_id: bool,
    pub chain_responses: bool,
    pub history: String,
    pub keep_reasoning: bool,
    pub no_chat_template: bool,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub top_k: Option<i64>,
    pub frequency_penalty: Option<f64>,
    pub presence_penalty: Option<f64>,
    pub repetition_penalty: Option<f64>,
    /// This is the number of alternatives, or `true` where none was given.
    pub logprobs: Value,
    pub n_choices: Option<u64>,
    pub stop: Vec<String>,
    pub stop_token_ids: Vec<u32>,
    pub request_seed: Option<i64>,
    pub ignore_eos: bool,

    pub cache_isolation: Option<String>,
    pub reset_cache: bool,
    pub reset_after_warmup: bool,

    pub name: Option<String>,
    pub verify_output: bool,
    pub save_payloads: bool,
    pub visualizer: Option<String>,

    pub input_file: Option<String>,
    pub metrics_url: Vec<String>,
    pub api_key: Option<String>,
    pub header: Vec<String>,
    pub prompt: Option<String>,
    pub system_prompt: Option<String>,
    pub ca_file: Option<String>,
    pub proxy: Option<String>,
    pub extra_args: Value,
    pub query_template: Value,
}

/// Null, false and an empty list all mean that a setting was not given.
pub fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}
