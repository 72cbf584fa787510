//! One attempt at one request. `docs/metrics.md` defines each field.

use serde::{Deserialize, Serialize};

use super::facts::Facts;
use crate::base::failure::Outcome;

const LEAST_ADJUSTED_TTFT_MS: f64 = 0.1;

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

/// Why a request hit what it did. `docs/cache.md` defines each verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The request got the ideal, or all of it but an earlier answer.
    Hit,
    /// The cache's model shows that the prefix had been pushed out to make room.
    Evicted,
    /// The prefix was cached, but the state of a sliding-window or recurrent layer was not.
    NoCheckpoint,
    /// The prefix had gone unused for longer than the cache keeps one.
    Expired,
    /// Most of what the request missed had been computed only on other replicas.
    OtherReplica,
    /// Most of what the request missed had been computed only before the server was restarted.
    Restarted,
    /// Another request was still computing a longer prefix of this one.
    InFlight,
    /// The request's ideal is 0.
    NothingToReuse,
    /// The request got more than the run had sent, so the cache was warm beforehand.
    Prewarmed,
    /// The request failed, the server gave no count, or no model of the cache explains the miss.
    Unknown,
}

/// What is known of one attempt. An unknown value is `None`, and never zero or an estimate.
///
/// A worker fills in most fields during the load. Two later steps derive the rest, so that they
/// take no time from a worker: the token count, and then the cache audit.
///
/// The order of the fields is the order of the columns in files. A field added later must be an
/// `Option`, so that older files still load, and needs its column in `table.rs`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// This is the id of the conversation that the request belongs to. The worker records it during
    /// the load.
    pub conversation_id: String,
    /// This is the number of the client that sent the request. In an open loop, each arrival is a
    /// client of its own. The worker records it during the load.
    pub client_id: u32,
    /// The turn counts the conversation's requests from 1. The worker records it during the load.
    pub turn: u32,
    /// The attempt counts the turn's tries from 1. The worker records it during the load.
    pub attempt: u32,
    /// The phase says whether the request was part of the warm-up or was measured. The worker
    /// records it during the load.
    pub phase: Phase,
    /// The outcome says whether the attempt succeeded, or else how it failed. The worker records it
    /// during the load.
    pub outcome: Outcome,
    /// This is the response's HTTP status, if a response began. The worker records it during the
    /// load.
    pub http_status: Option<u16>,
    /// This is the message of a failed attempt. The worker records it during the load.
    pub error: Option<String>,
    /// This is the server's reason for ending the answer. The worker records it during the load.
    pub finish_reason: Option<String>,

    /// The start is when the request's first byte was written, from the start of the run. It is
    /// `None` if the request never left. The worker measures it during the load.
    pub start_time_ms: Option<f64>,
    /// The end is when the response ended or the attempt was given up, from the start of the run.
    /// The worker measures it during the load.
    pub end_time_ms: f64,
    /// Send lag runs from when the request was due to when it was written. A request is due when
    /// its client's last answer, pause and think time have ended, or at its arrival. The worker
    /// measures it during the load.
    pub send_lag_ms: Option<f64>,
    /// This is the part of send lag that was spent connecting, or waiting for the last response's
    /// body to end. The worker measures it during the load.
    pub connect_ms: Option<f64>,
    /// In an open loop, this is the part of send lag that `-p` or `-k` caused. The worker measures
    /// it during the load.
    pub queued_ms: Option<f64>,
    /// The time to first token (TTFT) runs from writing the request to the first non-empty content,
    /// reasoning or tool delta, or to the first event if all tokens were empty. It is `None` for a
    /// reply that came whole. The worker measures it during the load.
    pub ttft_ms: Option<f64>,
    /// The adjusted TTFT is `max(0.1, ttft - (first chunk's tokens - 1) * tpot)`, which estimates
    /// when the first chunk's first token was ready. The worker computes it during the load where
    /// it can, and the token count derives it again afterwards.
    pub ttft_adjusted_ms: Option<f64>,
    /// This is TTFT plus send lag and the time of earlier attempts, which is the wait that a user
    /// would have had. The worker computes it during the load.
    pub ttft_from_due_ms: Option<f64>,
    /// This is the time from writing the request to the first delta that isn't reasoning. The
    /// worker measures it during the load.
    pub first_answer_ms: Option<f64>,
    /// This is the time from writing the request to the last delta. The worker measures it during
    /// the load.
    pub last_token_ms: Option<f64>,
    /// Latency runs from writing the request to the stream's end marker, or else to the body's end.
    /// The worker measures it during the load.
    pub latency_ms: Option<f64>,
    /// The time per output token (TPOT) is `(last_token_ms - ttft_ms) / (output tokens - first
    /// chunk's tokens)`, without tokens that were hidden or came in the first read. It is `None`
    /// if the answer came all at once. The worker computes it during the load where
    /// it can, and the token count derives it again afterwards.
    pub tpot_ms: Option<f64>,
    /// The decode rate is `output tokens / (latency - TTFT)`. The worker computes it during the
    /// load where it can, and the token count derives it again afterwards.
    pub decode_tokens_per_sec: Option<f64>,
    /// Read lag is how long the first token lay unread in its socket. The worker measures it during
    /// the load.
    pub read_lag_ms: Option<f64>,
    /// This is how many chunks came in the read that held the first token. The worker measures it
    /// during the load.
    pub first_read_num_chunks: Option<u32>,

    /// This is how many messages the request held. The worker records it during the load.
    pub input_num_turns: u32,
    /// This is the prompt's length in tokens. The worker records it from the server's usage during
    /// the load. Without that, the token count derives it afterwards, without the chat template.
    pub input_num_tokens: Option<u32>,
    /// This is the length of the messages' contents by the local tokenizer. The token count derives
    /// it after the load.
    pub input_num_content_tokens: Option<u32>,
    /// This is the output's length in tokens. The worker records it from the server's usage during
    /// the load. Without that, the token count derives it afterwards.
    pub output_num_tokens: Option<u32>,
    /// The source says where the input and output lengths came from. The worker records `Server`
    /// during the load if the usage gave both, and otherwise the token count sets `Tokenizer`
    /// afterwards.
    pub token_source: Option<TokenSource>,
    /// This is how many events carried output. The worker measures it during the load.
    pub output_num_chunks: Option<u32>,
    /// This is how many tokens the first chunk held, but never so many that a later chunk would be
    /// left without one. The worker computes it during the load where it can, and the token count
    /// derives it again afterwards.
    pub output_num_first_chunk_tokens: Option<u32>,
    /// This is the least length of answer that the body asked for, as it was sent. The worker
    /// records it during the load.
    pub requested_min_tokens: Option<u32>,
    /// This is the greatest length of answer that the body asked for, as it was sent. The worker
    /// records it during the load.
    pub requested_max_tokens: Option<u32>,
    /// This is how many of the output's tokens were reasoning. The worker records it from the
    /// server's usage during the load.
    pub reasoning_tokens: Option<u32>,
    /// This is how many of the prompt's tokens came from the prefix cache. The worker records it
    /// from the server's usage during the load.
    pub cached_tokens: Option<u32>,
    /// This guess ignores the server: it is `100 * tokens before the last message / tokens of all
    /// messages`. It is `None` for a trace. The token count derives it after the load.
    pub approx_cached_percent: Option<f64>,

    /// This is how many of the prompt's tokens could have hit, in a cache of unlimited size. The
    /// cache audit derives it after the load.
    pub ideal_cached_tokens: Option<u32>,
    /// The reuse distance is the number of distinct tokens that the server touched from the last
    /// use of the prefix on, the prefix included. It is `None` with nothing to reuse on the replica
    /// that answered. The cache audit derives it after the load.
    pub reuse_distance_tokens: Option<u64>,
    /// The verdict says why the request hit what it did. The cache audit derives it after the load.
    pub cache_verdict: Option<Verdict>,
    /// This is the part of `cached_tokens` that came from the GPU's memory. The worker records it
    /// from the server's usage during the load.
    pub cached_gpu_tokens: Option<u32>,
    /// This is the part of `cached_tokens` that came from the host's memory. The worker records it
    /// from the server's usage during the load.
    pub cached_host_tokens: Option<u32>,
    /// This is the part of `cached_tokens` that came from storage. The worker records it from the
    /// server's usage during the load.
    pub cached_storage_tokens: Option<u32>,
    /// This names the replica that answered, by the header that `--replica-header` names, by
    /// LiteLLM's header or by Dynamo's field. The worker records it during the load.
    pub replica: Option<String>,
    /// This is how long the request waited in the server's queue. The worker records it from the
    /// server's reply during the load.
    pub server_queue_ms: Option<f64>,
    /// This is how many tokens the server wrote to its cache. The worker records it from the
    /// server's usage during the load.
    pub cache_write_tokens: Option<u32>,
    /// For a retry, this is the time from when the turn was first due to when this attempt was. The
    /// worker measures it during the load.
    pub earlier_attempts_ms: Option<f64>,
    /// This is how many of the output's tokens were never streamed, where that is much of it. The
    /// worker records it from the server's usage, or else the token count derives it afterwards.
    pub hidden_tokens: Option<u32>,
    /// This says whether another text took the answer's place in the history, because reasoning
    /// had left too little of it. The worker records it during the load.
    pub answer_replaced: Option<bool>,
    /// A sub-agent's request has the id of the conversation that launched it. The worker records it
    /// during the load.
    pub parent_conversation_id: Option<String>,
    /// This says whether the request named a stored response in place of its history. The worker
    /// records it during the load.
    pub chained: Option<bool>,
}

impl Record {
    /// The TPOT as far as it is known during the load. There is no tokenizer until that ends, so a
    /// first chunk stands for its average share.
    pub(crate) fn live_tpot(&self) -> Option<f64> {
        if self.tpot_ms.is_some() || self.came_in_one_burst() {
            return self.tpot_ms;
        }
        let chunks = f64::from(self.output_num_chunks.filter(|&chunks| chunks > 1)?);
        let tokens = self.tokens_during_stream().map_or(chunks, f64::from).max(chunks);
        Some((self.last_token_ms? - self.ttft_ms?) / (tokens - tokens / chunks))
    }

    /// Works out the figures that follow from the times and token counts. `counted_first_chunk` is
    /// the tokenizer's count of the first chunk's tokens, if there is one yet.
    pub fn derive_rates(&mut self, counted_first_chunk: Option<u32>) {
        if !self.is_ok() {
            return;
        }
        let Some(ttft) = self.ttft_ms else { return };
        let Some(chunks) = self.output_num_chunks else { return };

        self.output_num_first_chunk_tokens =
            first_chunk_tokens(chunks, self.tokens_during_stream(), counted_first_chunk);
        self.tpot_ms = self.time_per_output_token(ttft, chunks);
        self.ttft_adjusted_ms = self.adjusted_ttft(ttft, chunks);
        self.decode_tokens_per_sec = self.decode_rate(ttft);
    }

    fn time_per_output_token(&self, ttft: f64, chunks: u32) -> Option<f64> {
        let later_tokens =
            self.tokens_during_stream()?.saturating_sub(self.output_num_first_chunk_tokens?);
        // The chunks that came with the first were made before the time began to count.
        let timed_chunks = chunks.saturating_sub(self.first_read_num_chunks.unwrap_or(1).max(1));
        if timed_chunks == 0 || later_tokens == 0 || self.came_in_one_burst() {
            return None;
        }
        let timed_share = f64::from(timed_chunks) / f64::from(chunks - 1);
        Some((self.last_token_ms? - ttft) / (f64::from(later_tokens) * timed_share))
    }

    fn adjusted_ttft(&self, ttft: f64, chunks: u32) -> Option<f64> {
        let Some(first_tokens) = self.output_num_first_chunk_tokens else {
            // A reply that will have a TPOT can't be adjusted until its first chunk is counted.
            let awaits_count = chunks > 1 && self.output_num_tokens.is_some();
            return if awaits_count { None } else { Some(ttft) };
        };
        let Some(tpot) = self.tpot_ms else { return Some(ttft) };
        Some((ttft - f64::from(first_tokens - 1) * tpot).max(LEAST_ADJUSTED_TTFT_MS))
    }

    fn decode_rate(&self, ttft: f64) -> Option<f64> {
        let tokens = self.tokens_during_stream()?;
        let decoding_ms = self.latency_ms? - ttft;
        if decoding_ms > 0.0 && !self.came_in_one_burst() {
            Some(f64::from(tokens) * 1e3 / decoding_ms)
        } else {
            None
        }
    }
}

/// Works out how many of the output's tokens were in the first chunk. `counted` is the tokenizer's
/// count of that chunk.
fn first_chunk_tokens(
    chunks: u32,
    output_tokens: Option<u32>,
    counted: Option<u32>,
) -> Option<u32> {
    if chunks == 0 {
        return Some(0);
    }
    let Some(output_tokens) = output_tokens else { return Some(counted?.max(1)) };
    // Each later chunk holds a token at least, which often settles the first one's share.
    let most = output_tokens.saturating_sub(chunks - 1).max(1);
    if chunks == 1 || most == 1 {
        return Some(most);
    }
    Some(counted?.clamp(1, most))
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
    fn chunks_that_came_with_the_first_do_not_lower_tpot() {
        let mut record = Record { first_read_num_chunks: Some(5), ..derived(9, 9, None) };
        record.derive_rates(None);
        assert_eq!(record.tpot_ms, Some(20.0));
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
