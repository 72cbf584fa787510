//! Turning an exchange with the server into a record.

use serde::{Deserialize, Serialize};

use super::StartPhase;
use crate::base::clock::{Time, millis};
use crate::base::failure::Outcome;
use crate::base::text::excerpt;
use crate::dialect::{Answer, Body};
use crate::records::{Payload, Record, TokenSource};
use crate::transport::{Exchange, Secrets};
use crate::workload::Script;

const LONGEST_ERROR_CHARS: usize = 500;

/// A record, with what else the coordinator needs to know of the request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// The conversation's place in the workload.
    pub conversation: usize,
    pub ends_conversation: bool,
    pub record: Record,
    /// Empty unless it succeeded, as are the gaps.
    pub answer: Answer,
    pub gaps_ns: Vec<u64>,
    /// With `--debug`.
    pub debug_log: Option<String>,
    pub payload: Option<Payload>,
}

impl Attempt {
    pub(super) fn new(
        script: &Script,
        exchange: Exchange,
        orders: &StartPhase,
        due: Time,
        number: u32,
        secrets: &Secrets,
    ) -> Self {
        let Exchange { failure, written, ended, mut reply, .. } = exchange;
        let since_written = |time: Option<Time>| Some(time?.ms_since(written?));
        // A reply that came whole says nothing of when its tokens were made.
        let token_time = |time: Option<Time>| since_written(time.filter(|_| !reply.whole));
        // Scrubbed before it is cut, or half a key could be left at the end.
        let quoted = |text: &str| excerpt(&secrets.scrub(text), LONGEST_ERROR_CHARS);
        let is_ok = failure.is_none();
        let has_output = is_ok || reply.chunks > 0;
        let (turn, usage) = (script.turn(), reply.usage);

        let mut record = Record {
            conversation_id: script.id.clone(),
            turn: script.turn_number(),
            attempt: number,
            phase: orders.phase,
            outcome: failure.as_ref().map_or(Outcome::Ok, |failure| failure.outcome),
            http_status: exchange.status.map(|status| status.as_u16()),
            error: failure.map(|failure| quoted(&failure.message)),
            finish_reason: reply.finish_reason.as_deref().map(quoted),
            start_time_ms: written.map(|written| written.ms_since(orders.origin)),
            end_time_ms: ended.ms_since(orders.origin),
            send_lag_ms: written.map(|written| written.ms_since(due)),
            connect_ms: written.map(|_| millis(exchange.connecting)),
            ttft_ms: token_time(reply.first_output.or(reply.first_event.filter(|_| is_ok))),
            first_answer_ms: token_time(reply.first_answer),
            last_token_ms: token_time(reply.last_output),
            latency_ms: since_written(Some(ended)),
            read_lag_ms: exchange.first_read.and_then(|read| read.waited).map(millis),
            first_read_num_chunks: has_output.then_some(reply.chunks_with_first),
            input_num_turns: turn.num_messages,
            input_num_tokens: usage.input,
            output_num_tokens: usage.output,
            token_source: usage.input.and(usage.output).map(|_| TokenSource::Server),
            output_num_chunks: has_output.then_some(reply.chunks),
            requested_min_tokens: exchange.lengths.min,
            requested_max_tokens: exchange.lengths.max,
            reasoning_tokens: usage.reasoning,
            cached_tokens: usage.cached,
            cached_gpu_tokens: usage.tiers[0],
            cached_host_tokens: usage.tiers[1],
            cached_storage_tokens: usage.tiers[2],
            replica: exchange.replica.as_deref().map(quoted),
            ..Record::default()
        };
        record.derive_rates(None);
        record.ttft_from_due_ms =
            record.ttft_ms.zip(record.send_lag_ms).map(|(ttft, lag)| ttft + lag);
        let answer = reply.take_answer();
        let payload =
            exchange.bodies.map(|bodies| payload(&record, bodies, &answer, &reply.gaps, secrets));
        let (answer, gaps_ns) = if is_ok { (answer, reply.gaps) } else { Default::default() };
        let debug_log = exchange.debug_log.map(|debug_log| debug_log.into_text(secrets));
        Self {
            conversation: script.index,
            ends_conversation: false,
            record,
            answer,
            gaps_ns,
            debug_log,
            payload,
        }
    }
}

fn payload(
    record: &Record,
    (request, response): (Body, Vec<u8>),
    answer: &Answer,
    gaps_ns: &[u64],
    secrets: &Secrets,
) -> Payload {
    let texts = [
        request.to_text(),
        String::from_utf8_lossy(&response).into_owned(),
        answer.content.clone(),
    ];
    let [request, response, answer] = texts.map(|mut text| {
        if record.is_ok() {
            secrets.scrub_answer(&mut text)
        } else {
            text = secrets.scrub(&text)
        }
        text
    });
    let (first, mut gaps) =
        (record.ttft_ms.filter(|_| record.output_num_chunks > Some(0)), gaps_ns.iter());
    let chunk_times_ms =
        std::iter::successors(first, |time| Some(time + *gaps.next()? as f64 / 1e6));
    Payload {
        conversation_id: record.conversation_id.clone(),
        turn: record.turn,
        attempt: record.attempt,
        request,
        response,
        answer,
        chunk_times_ms: chunk_times_ms.collect(),
    }
}
