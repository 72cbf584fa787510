//! What each request asks for.

use clap::Args;
use serde::Serialize;

use crate::cli::values;
use crate::workload::History;

#[derive(Args, Serialize)]
#[command(next_help_heading = "Request")]
pub struct RequestFlags {
    /// min_tokens; 0 is the length of the dataset's answer, and a negative number sends none
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub limit_min_tokens: i32,

    /// max_tokens; 0 is the length of the dataset's answer, and a negative number sends none
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub limit_max_tokens: i32,

    /// Ask for whole replies; TTFT and TPOT are then unknown
    #[arg(long)]
    pub no_stream: bool,

    /// Send the conversation's id as the field conversation_id and the header X-Session-ID
    #[arg(long)]
    pub send_conversation_id: bool,

    /// Whose answers go into the history; dataset gives two runs identical prompts
    #[arg(long, default_value = "live")]
    pub history: History,

    /// Send the model's reasoning back in the history
    #[arg(long)]
    pub keep_reasoning: bool,

    /// With --api completions, send the messages' bare text
    #[arg(long)]
    pub no_chat_template: bool,

    /// Fields to merge into every body; null removes one
    #[arg(long, value_name = "JSON|@FILE")]
    #[serde(skip)]
    pub extra_args: Option<String>,

    /// A body to start from; with %p or %messages in it, the whole body
    #[arg(long, value_name = "JSON|@FILE")]
    #[serde(skip)]
    pub query_template: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    pub sampling: SamplingFlags,
}

#[derive(Args, Serialize)]
#[command(next_help_heading = "Sampling")]
pub struct SamplingFlags {
    /// Randomness of the answers [default: 0]
    #[arg(long, value_name = "X", value_parser = values::not_negative)]
    pub temperature: Option<f64>,

    /// Sample from the likeliest tokens that add up to this share
    #[arg(long, value_name = "X", value_parser = values::share)]
    pub top_p: Option<f64>,

    /// Sample from this many of the likeliest tokens
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub top_k: Option<i64>,

    /// Discourage tokens by how often they have appeared
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = values::finite)]
    pub frequency_penalty: Option<f64>,

    /// Discourage tokens that have appeared at all
    #[arg(long, value_name = "X", allow_negative_numbers = true, value_parser = values::finite)]
    pub presence_penalty: Option<f64>,

    /// Scale down tokens that have appeared; 1 is neutral
    #[arg(long, value_name = "X", value_parser = values::not_negative)]
    pub repetition_penalty: Option<f64>,

    /// Ask for log probabilities, with N alternatives for each token
    #[arg(long, value_name = "N")]
    pub logprobs: Option<Option<u32>>,

    /// Answers for each request; the first goes into the history
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub n_choices: Option<usize>,

    /// End an answer at any of these texts
    #[arg(long, value_name = "TEXT", num_args = 1..)]
    pub stop: Vec<String>,

    /// End an answer at any of these tokens
    #[arg(long, value_name = "ID", num_args = 1.., value_delimiter = ',')]
    pub stop_token_ids: Vec<u32>,

    /// The seed that the server samples with [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub request_seed: Option<i64>,

    /// Generate past the end of the answer, up to max_tokens
    #[arg(long)]
    pub ignore_eos: bool,
}
