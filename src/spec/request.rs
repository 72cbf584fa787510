//! What each request asks for.

use super::values::JsonSource;
use crate::workload::{AnswerLength, History};

/// What each request asks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestSpec {
    /// The shortest answer to ask for (`--limit-min-tokens`).
    pub min_tokens: AnswerLength,
    /// The longest answer to ask for (`--limit-max-tokens`).
    pub max_tokens: AnswerLength,
    /// Ask for a stream (`--no-stream` turns it off). Without one, TTFT and TPOT are unknown.
    pub stream: bool,
    /// Send the conversation's id as the field `conversation_id` and the header `X-Session-ID`.
    pub send_conversation_id: bool,
    /// With the Responses API, name the previous response in place of sending the history.
    pub chain_responses: bool,
    /// Whose answers go into the history.
    pub history: History,
    /// Send the model's reasoning back in the history.
    pub keep_reasoning: bool,
    /// Apply the chat template to text completions (`--no-chat-template` turns it off).
    pub chat_template: bool,
    /// Fields to merge into every body. A null removes a field.
    pub extra_args: Option<JsonSource>,
    /// A body to start from. With `%p` or `%messages` in it, it is the whole body.
    pub query_template: Option<JsonSource>,
    /// How the server is to sample.
    pub sampling: SamplingSpec,
}

impl Default for RequestSpec {
    fn default() -> Self {
        Self {
            min_tokens: AnswerLength::Recorded,
            max_tokens: AnswerLength::Recorded,
            stream: true,
            send_conversation_id: false,
            chain_responses: false,
            history: History::Live,
            keep_reasoning: false,
            chat_template: true,
            extra_args: None,
            query_template: None,
            sampling: SamplingSpec::default(),
        }
    }
}

/// How the server is to sample. The temperature and the seed are 0 unless they are set.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SamplingSpec {
    /// The randomness of the answers.
    pub temperature: Option<f64>,
    /// Sample from the likeliest tokens that add up to this share.
    pub top_p: Option<f64>,
    /// Sample from this many of the likeliest tokens.
    pub top_k: Option<i64>,
    /// Discourage tokens by how often they have appeared.
    pub frequency_penalty: Option<f64>,
    /// Discourage tokens that have appeared at all.
    pub presence_penalty: Option<f64>,
    /// Scale down tokens that have appeared. At 1 it does nothing.
    pub repetition_penalty: Option<f64>,
    /// Ask for log probabilities.
    pub logprobs: bool,
    /// Ask for log probabilities with this many alternatives for each token (`--logprobs N`).
    pub top_logprobs: Option<u32>,
    /// The number of answers for each request. The first goes into the history.
    pub n_choices: Option<usize>,
    /// End an answer at any of these texts.
    pub stop: Vec<String>,
    /// End an answer at any of these tokens.
    pub stop_token_ids: Vec<u32>,
    /// The seed that the server samples with.
    pub request_seed: Option<i64>,
    /// Generate past the end of the answer, up to its longest length.
    pub ignore_eos: bool,
}
