//! Token counts, in each vendor's spelling.

use serde_json::Value;

/// What the server has said. Absent means unknown, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: Option<u32>,
    pub output: Option<u32>,
    pub cached: Option<u32>,
    pub reasoning: Option<u32>,
    /// The parts of `cached` that came from the GPU, from host memory and from storage.
    pub tiers: [Option<u32>; 3],
    /// Anthropic's other two parts of the input, beside `cached`.
    uncached: Option<u32>,
    cache_written: Option<u32>,
}

const INPUT: [&str; 2] = ["/prompt_tokens", "/input_tokens"];
const OUTPUT: [&str; 2] = ["/completion_tokens", "/output_tokens"];
const CACHED: [&str; 5] = [
    "/prompt_tokens_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/prompt_cache_hit_tokens",
    "/cache_read_input_tokens",
    "/cached_tokens",
];
const REASONING: [&str; 4] = [
    "/completion_tokens_details/reasoning_tokens",
    "/output_tokens_details/reasoning_tokens",
    "/output_tokens_details/thinking_tokens",
    "/reasoning_tokens",
];

impl Usage {
    /// Usage is cumulative wherever it is sent more than once, so the latest figure wins.
    pub fn update(&mut self, usage: &Value) {
        // No request has no tokens: these are a gateway's blanks.
        if [&INPUT, &OUTPUT].iter().all(|places| count(usage, *places) == Some(0))
            && count(usage, &CACHED) <= Some(0)
        {
            return;
        }
        self.input = count(usage, &INPUT).or(self.input);
        self.output = count(usage, &OUTPUT).or(self.output);
        self.cached = count(usage, &CACHED).or(self.cached);
        self.reasoning = count(usage, &REASONING).or(self.reasoning);
    }

    /// Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
    pub fn update_from_parts(&mut self, usage: &Value) {
        self.update(usage);
        self.uncached = count(usage, &["/input_tokens"]).or(self.uncached);
        self.cache_written = count(usage, &["/cache_creation_input_tokens"]).or(self.cache_written);
        let others = self.cached.unwrap_or(0).saturating_add(self.cache_written.unwrap_or(0));
        self.input = self
            .uncached
            .map(|uncached| uncached.saturating_add(others))
            .filter(|&input| input > 0);
    }

    /// SGLang's split, which a request has to ask for.
    pub fn fill_from_extension(&mut self, sglext: &Value) {
        if let Some(split) = sglext.get("cached_tokens_details").filter(|split| split.is_object()) {
            self.tiers = ["/device", "/host", "/storage"].map(|tier| count(split, &[tier]));
        }
    }

    /// llama.cpp's own figures, which are all that its older builds say of the cache.
    pub fn fill_from_timings(&mut self, timings: &Value) {
        self.cached = count(timings, &["/cache_n"]).or(self.cached);
    }
}

fn count(object: &Value, places: &[&str]) -> Option<u32> {
    let is_count = |number: &f64| number.fract() == 0.0 && (0.0..=u32::MAX.into()).contains(number);
    places
        .iter()
        .find_map(|place| object.pointer(place)?.as_f64().filter(is_count))
        .map(|number| number as u32)
}
