//! The token counts that a server reports, under any of the names that vendors give them.

use serde_json::Value;

/// The counts that the server has reported. An absent count is unknown, and never means zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: Option<u32>,
    pub output: Option<u32>,
    pub cached: Option<u32>,
    pub reasoning: Option<u32>,
    /// The parts of `cached` that came from the GPU, from host memory and from storage.
    pub tiers: [Option<u32>; 3],
    /// The input that the server wrote to its cache.
    pub cache_written: Option<u32>,
    /// The input that was neither read from the cache nor written to it, if the API reports the
    /// input in parts.
    pub(super) uncached: Option<u32>,
}

// These are JSON pointers into a usage object. They are tried in this order, whatever the API.
const INPUT: [&str; 2] = ["/prompt_tokens", "/input_tokens"];
const OUTPUT: [&str; 2] = ["/completion_tokens", "/output_tokens"];
const CACHED: [&str; 5] = [
    "/prompt_tokens_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/prompt_cache_hit_tokens",
    "/cache_read_input_tokens",
    "/cached_tokens",
];
const CACHE_WRITTEN: [&str; 4] = [
    "/prompt_tokens_details/created_cache_tokens",
    "/prompt_tokens_details/cache_write_tokens",
    "/input_tokens_details/cache_write_tokens",
    "/cache_creation_input_tokens",
];
const REASONING: [&str; 4] = [
    "/completion_tokens_details/reasoning_tokens",
    "/output_tokens_details/reasoning_tokens",
    "/output_tokens_details/thinking_tokens",
    "/reasoning_tokens",
];

impl Usage {
    /// Reads a usage object. Usage is cumulative wherever it is sent more than once, so the latest
    /// figure wins.
    pub fn update(&mut self, reported: &Value) {
        let input = token_count(reported, &INPUT);
        let output = token_count(reported, &OUTPUT);
        let cached = token_count(reported, &CACHED);
        // Every request has some tokens, so a usage of zeros is a gateway's placeholder.
        if input == Some(0) && output == Some(0) && cached.unwrap_or(0) == 0 {
            return;
        }
        self.input = input.or(self.input);
        self.output = output.or(self.output);
        self.cached = cached.or(self.cached);
        self.cache_written = token_count(reported, &CACHE_WRITTEN).or(self.cache_written);
        self.reasoning = token_count(reported, &REASONING).or(self.reasoning);
    }
}

/// The first value at these JSON pointers that is a whole number within the range of a count.
pub fn token_count(object: &Value, pointers: &[&str]) -> Option<u32> {
    for pointer in pointers {
        if let Some(number) = object.pointer(pointer).and_then(Value::as_f64)
            && number.fract() == 0.0
            && (0.0..=f64::from(u32::MAX)).contains(&number)
        {
            return Some(number as u32);
        }
    }
    None
}
