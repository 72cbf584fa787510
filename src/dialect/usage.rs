//! The token counts that a server reports, under any of the names that vendors give them.

use serde_json::Value;

/// The counts that the server has reported. An absent count is unknown, and never means zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: Option<u32>,
    /// The output includes the reasoning, however the server counts it.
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
    /// figure wins, unless it is a zero that a gateway sent as a placeholder.
    pub fn update(&mut self, reported: &Value) {
        let input = token_count(reported, &INPUT);
        let output = token_count(reported, &OUTPUT);
        let cached = token_count(reported, &CACHED);
        let cache_written = token_count(reported, &CACHE_WRITTEN);
        let counts_prompt = [input, cached, cache_written].iter().flatten().any(|&count| count > 0);
        // Every request has some tokens, so a usage of zeros is a gateway's placeholder.
        if input == Some(0) && output == Some(0) && !counts_prompt {
            return;
        }
        self.input = latest_count(self.input, input);
        self.output = latest_count(self.output, output);
        self.reasoning = latest_count(self.reasoning, token_count(reported, &REASONING));
        if counts_prompt {
            // A report that counts the prompt may divide it anew, so a part of it can fall to zero.
            self.cached = cached.or(self.cached);
            self.cache_written = cache_written.or(self.cache_written);
        } else {
            self.cached = latest_count(self.cached, cached);
            self.cache_written = latest_count(self.cache_written, cache_written);
        }
        if let Some(output) = output
            && let Some(reasoning) = self.reasoning_on_top(reported, output)
        {
            self.output = Some(output.saturating_add(reasoning));
            self.reasoning = Some(reasoning);
        }
    }

    /// The reasoning tokens that the output's count leaves out. Most vendors count them within it.
    /// xAI gives them beside it, and Gemini only as a part of the total.
    fn reasoning_on_top(&self, reported: &Value, output: u32) -> Option<u32> {
        let total = token_count(reported, &["/total_tokens"]).unwrap_or(0);
        let unexplained = total.saturating_sub(self.input.unwrap_or(total)).saturating_sub(output);
        let on_top = match token_count(reported, &REASONING) {
            Some(reasoning) if reasoning > output => reasoning,
            Some(reasoning) if reasoning == unexplained => reasoning,
            Some(_) => 0,
            // Some APIs leave their cached tokens out of the input, and not out of the total.
            None => {
                let of_cache =
                    self.cached.unwrap_or(0).saturating_add(self.cache_written.unwrap_or(0));
                if unexplained == of_cache { 0 } else { unexplained }
            }
        };
        if on_top > 0 { Some(on_top) } else { None }
    }
}

/// A reported count replaces the known one, unless it is zero, which is then only a placeholder.
pub fn latest_count(known: Option<u32>, reported: Option<u32>) -> Option<u32> {
    match reported {
        Some(0) | None => known.or(reported),
        Some(_) => reported,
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_placeholder_zero_replaces_no_known_count() {
        let mut usage = Usage::default();
        usage.update(&json!({"prompt_tokens": 100, "completion_tokens": 1, "cached_tokens": 80}));
        usage.update(&json!({"prompt_tokens": 0, "completion_tokens": 50, "cached_tokens": 0}));
        usage.update(&json!({"completion_tokens": 0}));
        assert_eq!([usage.input, usage.output, usage.cached], [Some(100), Some(50), Some(80)]);
    }

    #[test]
    fn the_output_includes_reasoning_under_each_way_of_counting() {
        // Each case is the completion's tokens, the reasoning's and the total, with a prompt of 10.
        let cases = [
            ((104, Some(100), Some(114)), (104, Some(100))),
            ((104, Some(100), None), (104, Some(100))),
            ((4, Some(100), Some(114)), (104, Some(100))),
            ((4, Some(100), None), (104, Some(100))),
            ((200, Some(100), Some(310)), (300, Some(100))),
            ((4, None, Some(114)), (104, Some(100))),
            ((4, Some(0), Some(14)), (4, Some(0))),
            ((4, None, Some(14)), (4, None)),
            ((4, None, Some(21)), (4, None)),
        ];
        for ((completion, reasoning, total), (output, of_it_reasoning)) in cases {
            let reported = json!({
                "prompt_tokens": 10, "completion_tokens": completion, "total_tokens": total,
                "cache_read_input_tokens": 7,
                "completion_tokens_details": {"reasoning_tokens": reasoning},
            });
            let mut usage = Usage::default();
            usage.update(&reported);
            usage.update(&reported);
            assert_eq!(
                (usage.output, usage.reasoning),
                (Some(output), of_it_reasoning),
                "{reported}"
            );
        }
    }
}
