//! One attempt at one request. `docs/metrics.md` defines each field.

use serde::{Deserialize, Serialize};

use crate::base::failure::Outcome;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Warmup,
    #[default]
    Measure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenSource {
    Server,
    Tokenizer,
}

/// Why a request hit what it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Hit,
    Evicted,
    OtherReplica,
    InFlight,
    NothingToReuse,
    Prewarmed,
    Unknown,
}

/// Unknown is `None`, never zero or an estimate. A field added later must be an `Option`, so
/// that older files still load.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub conversation_id: String,
    pub client_id: u32,
    pub turn: u32,
    pub attempt: u32,
    pub phase: Phase,
    pub outcome: Outcome,
    pub http_status: Option<u16>,
    pub error: Option<String>,
    pub finish_reason: Option<String>,

    pub start_time_ms: Option<f64>,
    pub end_time_ms: f64,
    pub send_lag_ms: Option<f64>,
    pub connect_ms: Option<f64>,
    pub queued_ms: Option<f64>,
    pub ttft_ms: Option<f64>,
    pub ttft_adjusted_ms: Option<f64>,
    pub ttft_from_due_ms: Option<f64>,
    pub first_answer_ms: Option<f64>,
    pub last_token_ms: Option<f64>,
    pub latency_ms: Option<f64>,
    pub tpot_ms: Option<f64>,
    pub decode_tokens_per_sec: Option<f64>,
    pub read_lag_ms: Option<f64>,
    pub first_read_num_chunks: Option<u32>,

    pub input_num_turns: u32,
    pub input_num_tokens: Option<u32>,
    pub input_num_content_tokens: Option<u32>,
    pub output_num_tokens: Option<u32>,
    pub token_source: Option<TokenSource>,
    pub output_num_chunks: Option<u32>,
    pub output_num_first_chunk_tokens: Option<u32>,
    pub requested_min_tokens: Option<u32>,
    pub requested_max_tokens: Option<u32>,
    pub reasoning_tokens: Option<u32>,
    pub cached_tokens: Option<u32>,
    pub approx_cached_percent: Option<f64>,

    pub ideal_cached_tokens: Option<u32>,
    pub reuse_distance_tokens: Option<u64>,
    pub cache_verdict: Option<Verdict>,
    pub cached_gpu_tokens: Option<u32>,
    pub cached_host_tokens: Option<u32>,
    pub cached_storage_tokens: Option<u32>,
    pub replica: Option<String>,
}

impl Record {
    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    pub fn is_measured(&self) -> bool {
        self.phase == Phase::Measure
    }

    /// A request as `-n` counts them.
    pub fn is_measured_turn(&self) -> bool {
        self.is_measured() && self.attempt == 1
    }

    /// When it left, or else when it was given up.
    pub fn began_ms(&self) -> f64 {
        self.start_time_ms.unwrap_or(self.end_time_ms)
    }

    /// Works out the figures that follow from the times and token counts. `first_chunk_tokens`
    /// is the tokenizer's count, if there is one yet.
    pub fn derive_rates(&mut self, first_chunk_tokens: Option<u32>) {
        let (Some(ttft), Some(chunks)) =
            (self.ttft_ms.filter(|_| self.is_ok()), self.output_num_chunks)
        else {
            return;
        };
        let tokens = self.output_num_tokens;
        // Each later chunk holds a token at least, which often settles the first one's share.
        let most = tokens.map(|tokens| tokens.saturating_sub(chunks.saturating_sub(1)).max(1));
        let first = match (chunks, most) {
            (0, _) => Some(0),
            (1, Some(_)) | (_, Some(1)) => most,
            _ => first_chunk_tokens.map(|counted| counted.clamp(1, most.unwrap_or(u32::MAX))),
        };
        let later_tokens = tokens.zip(first).map(|(all, first)| all.saturating_sub(first));
        let later_tokens = later_tokens.filter(|&later| later > 0 && chunks > 1);
        self.tpot_ms = self
            .last_token_ms
            .zip(later_tokens)
            .map(|(last, later)| (last - ttft) / f64::from(later));
        self.output_num_first_chunk_tokens = first;
        self.ttft_adjusted_ms = match (first, self.tpot_ms) {
            (Some(first), Some(tpot)) => Some((ttft - f64::from(first - 1) * tpot).max(0.1)),
            (None, _) if chunks > 1 && tokens.is_some() => None,
            _ => Some(ttft),
        };
        let decoding_ms = self.latency_ms.map(|latency| latency - ttft).filter(|&span| span > 0.0);
        self.decode_tokens_per_sec =
            tokens.zip(decoding_ms).map(|(tokens, span)| f64::from(tokens) * 1e3 / span);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn derived(chunks: u32, tokens: u32, first_chunk_tokens: Option<u32>) -> Record {
        let mut record = Record {
            ttft_ms: Some(100.0),
            last_token_ms: Some(180.0),
            latency_ms: Some(200.0),
            output_num_chunks: Some(chunks),
            output_num_tokens: Some(tokens),
            ..Record::default()
        };
        record.derive_rates(first_chunk_tokens);
        record
    }

    #[test]
    fn tpot_is_for_each_token_and_runs_to_the_last_one() {
        let record = derived(3, 12, Some(4));
        assert_eq!((record.tpot_ms, record.ttft_adjusted_ms), (Some(10.0), Some(70.0)));
        assert_eq!(record.decode_tokens_per_sec, Some(120.0));
    }

    #[test]
    fn one_token_to_a_chunk_needs_no_tokenizer() {
        for counted in [None, Some(3)] {
            let record = derived(9, 9, counted);
            assert_eq!(
                (record.output_num_first_chunk_tokens, record.tpot_ms),
                (Some(1), Some(10.0))
            );
        }
        assert_eq!(derived(3, 12, None).tpot_ms, None);
    }

    #[test]
    fn one_chunk_has_no_tpot() {
        let record = derived(1, 12, Some(11));
        assert_eq!((record.tpot_ms, record.ttft_adjusted_ms), (None, Some(100.0)));
        assert_eq!(record.output_num_first_chunk_tokens, Some(12));
    }

    #[test]
    fn the_adjusted_ttft_has_a_floor() {
        assert_eq!(derived(2, 11, Some(10)).ttft_adjusted_ms, Some(0.1));
    }
}
