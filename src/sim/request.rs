//! What the endpoints and the engine pass to each other.

use serde_json::Value;

/// A request, whichever API it came by.
#[derive(Default)]
pub struct SimRequest {
    pub model: String,
    pub messages: Vec<SimMessage>,
    /// The tool definitions, or null.
    pub tools: Value,
    /// A text completion's prompt, which replaces the messages and gets no chat template.
    pub raw_prompt: Option<String>,
    /// The number of choices to return. They are all alike, as at temperature 0.
    pub choices: usize,
    pub min_tokens: Option<u32>,
    pub max_tokens: Option<u32>,
    pub stream: bool,
    /// Whether a stream ends with a chunk that gives the usage.
    pub wants_usage: bool,
    /// Whether the cached tokens are also reported by tier, as SGLang does.
    pub wants_tiers: bool,
    /// The cache salt's hash. Prompts share cache blocks only if their salts are equal.
    pub salt: u64,
    /// The stored response whose history comes before the messages.
    pub previous_response_id: Option<String>,
    /// Whether a later request may name this one's response.
    pub is_stored: bool,
}

#[derive(Clone)]
pub struct SimMessage {
    pub role: String,
    pub text: String,
}

/// A request that the engine has accepted: its prompt's tokens and the answer that it will get.
pub struct SimSequence {
    pub prompt: Vec<u32>,
    /// The cache salt's hash.
    pub salt: u64,
    /// The index of the replica that serves the request.
    pub replica: usize,
    /// The text of each of the answer's tokens.
    pub answer: Vec<String>,
    /// Whether `max_tokens` or the context length ends the answer.
    pub reached_limit: bool,
    /// The prompt tokens found in either cache tier. It is 0 until the request has a slot.
    pub cached_tokens: usize,
    /// The part of `cached_tokens` that came from the offload tier.
    pub reloaded_tokens: usize,
    /// How long the request waited for admission.
    pub queue_ms: f64,
    /// The id under which the response is stored, if it is.
    pub response_id: Option<String>,
}

impl SimSequence {
    pub fn prompt_tokens(&self) -> usize {
        self.prompt.len()
    }
}
