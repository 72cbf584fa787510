//! The traces that `convert --to trace` writes, with a record for each conversation.

use serde_json::Value;

use super::format::Format;
use super::subagents::read_tree;
use crate::base::blocks::{BlockRun, Blocks};
use crate::base::conversation::{Conversation, Role, Turn};
use crate::base::error::{Error, Result};
use crate::base::text::{counted, grouped};
use crate::base::traced_prompt::{MOST_TOKENS, TracedMessage, TracedPrompt};
use crate::input::api::role_of;
use crate::input::document::Document;
use crate::input::notes::Notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::normalize_numbers;

/// The key that marks such a record, and the version that is its value.
pub const TRACE_VERSION: (&str, u32) = ("convbench_trace", 1);

pub struct Trace;

pub fn recognises(record: &JsonObject) -> bool {
    record.contains_key(TRACE_VERSION.0)
}

impl Format for Trace {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        document.read(indices[0], notes, |mut record| {
            if normalize_numbers(record.take(TRACE_VERSION.0)) != TRACE_VERSION.1 {
                return Err(
                    Error::input("it is not a trace of version 1").hint("use a newer convbench")
                );
            }
            read_tree(record, &read_stream).map(Some)
        })
    }
}

fn read_stream(record: &mut Record) -> Result<Conversation> {
    let mut stream =
        Conversation { id: record.id(&["id"]).unwrap_or_default(), ..Conversation::default() };
    // These are the role and the tokens of each message of the latest prompt.
    let mut prompt = Vec::new();
    for (index, request) in record.list("requests")?.into_iter().enumerate() {
        let turn = record.child(request).and_then(|request| read_request(request, &mut prompt));
        stream.turns.push(turn.map_err(|error| error.at(format!("request {}", index + 1)))?);
    }
    Ok(stream)
}

fn read_request(mut request: Record, prompt: &mut Vec<(Role, u32)>) -> Result<Turn> {
    let kept = request.tokens(&["kept"])?.unwrap_or(0) as usize;
    if kept > prompt.len() {
        return Err(Error::input("`kept` is more messages than the request before it has"));
    }
    prompt.truncate(kept);
    let mut added = Vec::new();
    for message in request.list("added")? {
        let mut message = request.child(message)?;
        let role = role_of(&message)?;
        let blocks = read_blocks(message.take("hashes"))?;
        let is_first_question =
            role == Role::User && prompt.iter().all(|(own, _)| *own != Role::User);
        let is_answer = message.take("is_answer") == true && role == Role::Assistant && kept > 0;
        prompt.push((role, blocks.tokens()));
        added.push(TracedMessage { role, is_first_question, is_answer, blocks });
    }
    if added.is_empty() {
        return Err(Error::input("`added` has no messages"));
    }
    let tokens = checked_length(prompt.iter().map(|&(_, tokens)| u64::from(tokens)).sum())?;
    let Some(stated) = request.tokens(&["input_length"])? else {
        return Err(Error::input("`input_length` is missing"));
    };
    if stated != tokens {
        return Err(Error::input(format!(
            "its messages have {}, and its `input_length` is {}",
            counted(tokens, "token"),
            grouped(stated.into())
        )));
    }
    let traced = TracedPrompt { tokens, kept, added, unfilled: None };
    let answer_tokens = request.tokens(&["output_length"])?;
    let turn = Turn::traced(traced, answer_tokens.unwrap_or(0), request.seconds("delay_sec")?)?;
    Ok(Turn {
        answer_tokens,
        max_tokens: request.tokens(&["max_tokens"])?,
        recorded_latency: request.seconds("latency_sec")?,
        ..turn
    })
}

fn checked_length(tokens: u64) -> Result<u32> {
    if tokens > u64::from(MOST_TOKENS) {
        return Err(Error::input(format!(
            "a prompt may have up to {} tokens, and this has at least {}",
            grouped(MOST_TOKENS.into()),
            grouped(tokens)
        )));
    }
    Ok(tokens as u32)
}

fn read_blocks(hashes: Value) -> Result<Blocks> {
    let runs: Vec<(u64, u32, u32)> =
        serde_json::from_value(normalize_numbers(hashes)).unwrap_or_default();
    let sizes = runs.iter().map(|&(_, count, tokens)| u64::from(count) * u64::from(tokens));
    if runs.is_empty() || sizes.clone().any(|size| size == 0) {
        return Err(Error::input(
            "`hashes` must list runs of blocks, each as [first hash, blocks, tokens in a block]",
        ));
    }
    checked_length(sizes.fold(0, u64::saturating_add))?;
    let run = |(first_seed, count, tokens_each)| BlockRun { first_seed, tokens_each, count };
    Ok(Blocks::from_runs(runs.into_iter().map(run).collect()))
}
