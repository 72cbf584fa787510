//! What follows from a record's fields.

use super::record::{Phase, TokenSource};
use super::table::Fields;
use crate::base::failure::Outcome;
use crate::dialect::Api;

/// This is more than the lag of an idle loop, whose timers step in whole milliseconds.
pub const LATE_MS: f64 = 2.0;
/// No engine makes 20,000 tokens a second for one answer, so chunks that come closer together than
/// this were made earlier and held back.
const LEAST_CHUNK_GAP_MS: f64 = 0.05;

pub trait Facts<'a>: Fields<'a> {
    /// Whether the token counts are the server's own.
    fn has_usage(self) -> bool {
        self.token_source() == Some(TokenSource::Server)
    }

    /// The server's count of the input, where it gave one.
    fn server_input(self) -> Option<u32> {
        if self.has_usage() { self.input_num_tokens() } else { None }
    }

    fn is_ok(self) -> bool {
        self.outcome() == Outcome::Ok
    }

    fn is_measured(self) -> bool {
        self.phase() == Phase::Measure
    }

    /// Whether this is a request as `-n` counts them, which leaves out retries and the warm-up.
    fn is_measured_turn(self) -> bool {
        self.is_measured() && self.attempt() == 1
    }

    /// Whether the model ended its answer, and not a limit.
    fn ended_by_itself(self) -> bool {
        self.finish_reason().is_some_and(Api::is_natural_end)
    }

    /// When the request left, or else when it was given up.
    fn began_ms(self) -> f64 {
        self.start_time_ms().unwrap_or(self.end_time_ms())
    }

    /// The wait for the first output, which is the whole latency if the reply came in one piece.
    fn time_to_output_ms(self) -> Option<f64> {
        self.ttft_ms().or(self.latency_ms())
    }

    /// Makes a time that counts from writing the request count from when its turn was first due.
    fn since_due(self, since_written_ms: Option<f64>) -> Option<f64> {
        Some(since_written_ms? + self.send_lag_ms()? + self.earlier_attempts_ms().unwrap_or(0.0))
    }

    /// The reasoning tokens that the server counted and did not stream. Reasoning that is streamed
    /// comes before the answer, and takes chunks of its own.
    fn reported_hidden_tokens(self) -> Option<u32> {
        let reasoning = self.reasoning_tokens().filter(|&tokens| tokens > 0)?;
        let answer_tokens = self.output_num_tokens()?.saturating_sub(reasoning);
        let chunks = self.output_num_chunks()?;
        let is_hidden = match self.ttft_ms() {
            Some(_) => self.first_answer_ms() == self.ttft_ms() && chunks <= answer_tokens,
            None => chunks == 0,
        };
        if is_hidden { Some(reasoning) } else { None }
    }

    /// The tokens that were made while the stream ran, since hidden reasoning comes before it. They
    /// are unknown if a summary of that reasoning was streamed, as it may have gone on meanwhile.
    fn tokens_during_stream(self) -> Option<u32> {
        let Some(hidden) = self.hidden_tokens() else { return self.output_num_tokens() };
        if self.first_answer_ms() != self.ttft_ms() {
            return None;
        }
        Some(self.output_num_tokens()?.saturating_sub(hidden))
    }

    /// Whether convbench read the first token only after the next had arrived.
    fn was_read_late(self) -> bool {
        self.first_read_num_chunks() > Some(1) && self.read_lag_ms() > Some(LATE_MS)
    }

    /// Whether several chunks came all at once, so that their times say nothing of the model's pace.
    fn came_in_one_burst(self) -> bool {
        let (Some(first), Some(last)) = (self.ttft_ms(), self.last_token_ms()) else {
            return false;
        };
        let gaps = self.output_num_chunks().unwrap_or(0).saturating_sub(1);
        last - first < f64::from(gaps) * LEAST_CHUNK_GAP_MS
    }
}

impl<'a, T: Fields<'a>> Facts<'a> for T {}
