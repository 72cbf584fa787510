//! Turning an exchange with the server into a record. Every measured field is filled in here.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::clock::{Time, millis};
use crate::base::failure::Outcome;
use crate::dialect::{Answer, Body};
use crate::records::{Facts, Payload, Phase, Record, TokenSource};
use crate::transport::{Exchange, Secrets};
use crate::workload::{Generation, Script};

const LONGEST_ERROR_CHARS: usize = 500;

/// A record, with what else the coordinator saves of the request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Attempt {
    /// This is the index of the conversation's script.
    pub index: usize,
    pub stream: usize,
    /// Whether the stream is over, by its last answer or by a failure.
    pub ends_conversation: bool,
    pub record: Record,
    /// The answer is empty unless the attempt succeeded.
    pub answer: Answer,
    /// Only a successful attempt that came at its own pace has the gaps between its chunks.
    pub gaps_ns: Vec<u64>,
    /// This is what `--debug` shows.
    pub debug_log: Option<String>,
    pub payload: Option<Payload>,
}

/// What the client knows of an attempt, and the exchange does not.
pub struct AttemptContext {
    pub client_id: u32,
    /// The attempts at a turn count from 1.
    pub number: u32,
    pub phase: Phase,
    pub origin: Time,
    pub due: Time,
    /// The turn's first attempt was due at this time.
    pub first_due: Time,
    /// Only an open loop has limits to wait under.
    pub queued: Option<Duration>,
}

impl Attempt {
    pub(super) fn new(
        script: &Script,
        mut exchange: Exchange,
        context: &AttemptContext,
        secrets: &Secrets,
    ) -> Self {
        let mut record = measure(script, &exchange, context, secrets);
        let mut answer = exchange.reply.take_answer();
        let mut gaps_ns = exchange.reply.gaps;
        let payload =
            exchange.bodies.map(|bodies| payload(&record, bodies, &answer, &gaps_ns, secrets));
        if record.is_ok() {
            let generation = Generation {
                asked: exchange.lengths,
                tokens: record.output_num_tokens,
                has_hidden_reasoning: answer.reasoning.is_empty()
                    && record.reasoning_tokens > Some(0),
            };
            answer.substitute = script.substitute_for(&answer, &generation);
            record.answer_replaced = Some(answer.substitute.is_some());
        } else {
            answer = Answer::default();
        }
        // A burst that convbench's own lateness made keeps its gaps, which are the sign of that.
        if !record.is_ok() || (record.came_in_one_burst() && !record.was_read_late()) {
            gaps_ns.clear();
        }
        Self {
            index: script.index,
            stream: script.stream,
            ends_conversation: false,
            record,
            answer,
            gaps_ns,
            debug_log: exchange.debug_log.map(|log| log.into_text(secrets)),
            payload,
        }
    }
}

fn measure(
    script: &Script,
    exchange: &Exchange,
    context: &AttemptContext,
    secrets: &Secrets,
) -> Record {
    let Exchange { failure, written, reply, .. } = exchange;
    let usage = reply.usage;
    let since_written = |time: Option<Time>| Some(time?.ms_since((*written)?));
    let quoted = |text: &str| secrets.quote(text, LONGEST_ERROR_CHARS);
    let mut record = Record {
        conversation_id: script.id.clone(),
        parent_conversation_id: script.parent_id.clone(),
        chained: Some(script.request().previous_response_id.is_some()),
        client_id: context.client_id,
        turn: script.turn_number(),
        attempt: context.number,
        phase: context.phase,
        outcome: failure.as_ref().map_or(Outcome::Ok, |failure| failure.outcome),
        http_status: exchange.status.map(|status| status.as_u16()),
        error: failure.as_ref().map(|failure| quoted(&failure.message)),
        finish_reason: reply.finish_reason.as_deref().map(quoted),
        end_time_ms: exchange.ended.ms_since(context.origin),
        queued_ms: context.queued.map(millis),
        latency_ms: since_written(Some(exchange.ended)),
        read_lag_ms: exchange.first_read.and_then(|read| read.waited).map(millis),
        input_num_turns: script.turn().num_messages,
        input_num_tokens: usage.input,
        output_num_tokens: usage.output,
        requested_min_tokens: exchange.lengths.min,
        requested_max_tokens: exchange.lengths.max,
        reasoning_tokens: usage.reasoning,
        cached_tokens: usage.cached,
        cached_gpu_tokens: usage.tiers[0],
        cached_host_tokens: usage.tiers[1],
        cached_storage_tokens: usage.tiers[2],
        replica: exchange.replica.as_deref().or(reply.replica.as_deref()).map(quoted),
        server_queue_ms: reply.queue_ms,
        cache_write_tokens: usage.cache_written,
        ..Record::default()
    };
    if let Some(written) = written {
        record.start_time_ms = Some(written.ms_since(context.origin));
        record.send_lag_ms = Some(written.ms_since(context.due));
        record.connect_ms = Some(millis(exchange.connecting));
    }
    // A reply that came whole says nothing of when its tokens were made.
    if !reply.whole {
        // An empty answer has no token, and its first event stands for one. That event may come
        // long before reasoning that is hidden.
        let is_empty = record.is_ok() && usage.reasoning.unwrap_or(0) == 0;
        let first_event = if is_empty { reply.first_event } else { None };
        record.ttft_ms = since_written(reply.first_output.or(first_event));
        record.first_answer_ms = since_written(reply.first_answer);
        record.last_token_ms = since_written(reply.last_output);
    }
    if context.number > 1 {
        record.earlier_attempts_ms = Some(context.due.ms_since(context.first_due));
    }
    record.ttft_from_due_ms = record.since_due(record.ttft_ms);
    if record.is_ok() || reply.chunks > 0 {
        record.first_read_num_chunks = Some(reply.chunks_with_first);
        record.output_num_chunks = Some(reply.chunks);
    }
    if usage.input.is_some() && usage.output.is_some() {
        record.token_source = Some(TokenSource::Server);
    }
    record.hidden_tokens = record.reported_hidden_tokens();
    record.derive_rates(None);
    record
}

fn payload(
    record: &Record,
    (request, response): (Body, Vec<u8>),
    answer: &Answer,
    gaps_ns: &[u64],
    secrets: &Secrets,
) -> Payload {
    let scrubbed = |mut text: String| {
        if !record.is_ok() {
            return secrets.scrub(&text);
        }
        secrets.scrub_answer(&mut text);
        text
    };
    let mut chunk_times_ms = Vec::new();
    if let Some(mut time) = record.ttft_ms
        && record.output_num_chunks > Some(0)
    {
        chunk_times_ms.push(time);
        for &gap in gaps_ns {
            time += gap as f64 / 1e6;
            chunk_times_ms.push(time);
        }
    }
    Payload {
        conversation_id: record.conversation_id.clone(),
        turn: record.turn,
        attempt: record.attempt,
        request: scrubbed(request.to_text()),
        response: scrubbed(String::from_utf8_lossy(&response).into_owned()),
        answer: scrubbed(answer.content.clone()),
        chunk_times_ms,
    }
}
