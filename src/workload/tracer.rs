//! Taking the text out of conversations, so that only their sizes, times and sharing are left.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::history::{History, HistoryRule, RequestEdit, Segment};
use super::images::patches;
use super::lengths::own_limit;
use crate::base::blocks::Block;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::{Error, Result};
use crate::base::seed::unique_number;
use crate::base::traced_prompt::{TracedMessage, TracedPrompt};
use crate::model::TokenCache;

/// Most engines cache in blocks of this size or larger, so finer ones would show them nothing more.
const BLOCK_TOKENS: usize = 16;
/// A hash stays below 2^53, since JavaScript and spreadsheets round a larger number.
const FIRST_HASHES: u64 = 1 << 52;

pub struct Tracer<'a> {
    tokens: &'a TokenCache<'a>,
    /// The chat template puts the tools before the system prompt.
    puts_tools_first: bool,
    image_patch_size: usize,
    /// Blocks are numbered as they first appear, so a hash says nothing of its text. They count from
    /// this random salt, so two traces share no block by chance.
    salt: u64,
    /// The key is a digest of a block and of all that comes before it.
    numbers: HashMap<u64, u64>,
}

/// The state of a prompt at the end of one of its segments.
#[derive(Clone, Copy, Default)]
struct PromptEnd {
    digest: u64,
    messages: usize,
    tokens: u32,
    has_question: bool,
}

impl<'a> Tracer<'a> {
    pub fn new(tokens: &'a TokenCache, puts_tools_first: bool, image_patch_size: usize) -> Self {
        let salt = unique_number() % FIRST_HASHES;
        Self { tokens, puts_tools_first, image_patch_size, salt, numbers: HashMap::new() }
    }

    pub fn trace_all(&mut self, mut trees: Vec<Conversation>) -> Result<Vec<Conversation>> {
        let origin = trees.iter().filter_map(Conversation::start).min().unwrap_or_default();
        for (index, tree) in trees.iter_mut().enumerate() {
            for stream in 0..tree.num_streams() {
                let conversation = tree.stream_mut(stream);
                conversation.turns = self.trace_stream(conversation)?;
                conversation.fields.clear();
                // An id may be a name, or may hold one.
                conversation.id = match stream {
                    0 => format!("conversation-{}", index + 1),
                    _ => format!("agent-{stream}"),
                };
            }
            tree.turns[0].delay = tree.start().map(|start| start - origin);
        }
        fix_shared_answers(&mut trees);
        Ok(trees)
    }

    fn trace_stream(&mut self, stream: &Conversation) -> Result<Vec<Turn>> {
        let rule = HistoryRule { history: History::Dataset, ..HistoryRule::default() };
        let mut ends: Vec<PromptEnd> = Vec::new();
        let mut turns: Vec<Turn> = Vec::new();
        let mut edits = rule.edits(stream);
        keep_across_changes_of_fields(&mut edits);
        for (index, (turn, edit)) in stream.turns.iter().zip(edits).enumerate() {
            ends.truncate(edit.kept);
            let mut end = ends.last().copied().unwrap_or_default();
            let kept = end.messages;
            let mut added = Vec::new();
            for segment in &edit.added {
                self.add_segment(segment, edit.fields, &mut end, &mut added)?;
                ends.push(end);
            }
            if edit.adds_recorded_answer() {
                let previous = &stream.turns[index - 1];
                let generated = turns[index - 1].answer_tokens;
                added[0].is_answer = holds_answer(&edit.added[0], previous, &added[0], generated);
            }
            let answer_tokens = match (turn.answer_tokens, turn.answer_text()) {
                (None, Some(text)) => Some(self.encode(&text)?.len() as u32),
                (stated, _) => stated,
            };
            turns.push(Turn {
                traced_prompt: Some(Box::new(TracedPrompt {
                    tokens: end.tokens,
                    kept,
                    added,
                    unfilled: None,
                })),
                answer_tokens,
                max_tokens: own_limit(turn, &stream.fields),
                delay: turn.delay,
                recorded_latency: turn.recorded_latency,
                ..Turn::default()
            });
        }
        Ok(turns)
    }

    fn add_segment(
        &mut self,
        segment: &Segment,
        fields: &Map<String, Value>,
        end: &mut PromptEnd,
        added: &mut Vec<TracedMessage>,
    ) -> Result<()> {
        let mut messages = match segment {
            Segment::Prompt(messages) => *messages,
            Segment::RecordedAnswer(answer) => std::slice::from_ref(&**answer),
            Segment::LiveAnswer => unreachable!("the history is the dataset's"),
            Segment::Traced(traced) => {
                let pieces = traced.blocks.iter().collect();
                let message = self.message(traced.role, pieces, end);
                added.push(TracedMessage { is_answer: traced.is_answer, ..message });
                return Ok(());
            }
        };
        if end.messages == 0 {
            let count = messages.iter().take_while(|message| message.is_instruction()).count();
            let pieces = self.pieces_of_opening(&messages[..count], fields)?;
            if !pieces.is_empty() {
                added.push(self.message(Role::System, pieces, end));
            }
            messages = &messages[count..];
        }
        for message in messages {
            let role = if message.role == Role::Assistant { Role::Assistant } else { Role::User };
            added.push(self.message(role, self.pieces_of(message)?, end));
        }
        Ok(())
    }

    /// `pieces` are blocks whose digests cover only their own tokens.
    fn message(&mut self, role: Role, pieces: Vec<Block>, end: &mut PromptEnd) -> TracedMessage {
        end.digest = xxh3_64_with_seed(&[role as u8], end.digest);
        let mut blocks = Vec::with_capacity(pieces.len());
        for (digest, tokens) in pieces {
            end.digest = xxh3_64_with_seed(&digest.to_le_bytes(), end.digest);
            let next = self.salt + self.numbers.len() as u64;
            blocks.push((*self.numbers.entry(end.digest).or_insert(next), tokens));
            end.tokens = end.tokens.saturating_add(tokens);
        }
        end.messages += 1;
        let is_first_question = role == Role::User && !end.has_question;
        end.has_question |= is_first_question;
        let blocks = blocks.into_iter().collect();
        TracedMessage { role, is_first_question, is_answer: false, blocks }
    }

    /// The tools become a part of the system message.
    fn pieces_of_opening(
        &self,
        instructions: &[Message],
        fields: &Map<String, Value>,
    ) -> Result<Vec<Block>> {
        let mut pieces = Vec::new();
        for message in instructions {
            pieces.extend(self.pieces_of(message)?);
        }
        if let Some(tools) = fields.get("tools") {
            let place = if self.puts_tools_first { 0 } else { pieces.len() };
            pieces.splice(place..place, self.pieces_of_text(&spaced_json(tools))?);
        }
        Ok(pieces)
    }

    fn pieces_of(&self, message: &Message) -> Result<Vec<Block>> {
        let reasoning = message.reasoning_content.as_deref().unwrap_or("");
        let calls: String = message.tool_calls.iter().map(call_as_written).collect();
        let mut pieces = self.pieces_of_text(&[reasoning, &message.text(), &calls].concat())?;
        for part in message.media() {
            let digest = xxh3_64_with_seed(part.to_string().as_bytes(), 0);
            pieces.push((digest, patches(part, self.image_patch_size).unwrap_or(1).max(1)));
        }
        // Servers refuse an empty message.
        if pieces.is_empty() {
            pieces.push((0, 1));
        }
        Ok(pieces)
    }

    fn pieces_of_text(&self, text: &str) -> Result<Vec<Block>> {
        let piece = |tokens: &[u32]| {
            let bytes: Vec<u8> = tokens.iter().flat_map(|token| token.to_le_bytes()).collect();
            (xxh3_64_with_seed(&bytes, 0), tokens.len() as u32)
        };
        Ok(self.encode(text)?.chunks(BLOCK_TOKENS).map(piece).collect())
    }

    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut tokens = Vec::new();
        for piece in self.tokens.cutter.cut(text) {
            let Some(own) = self.tokens.tokens(piece) else {
                return Err(Error::model("the tokenizer fails on a text of the input"));
            };
            tokens.extend_from_slice(&own);
        }
        Ok(tokens)
    }
}

/// A logged request whose fields change keeps nothing of the one before it. Of the fields, a trace
/// has only the tools, so a new `tool_choice` or temperature must not restart its history.
fn keep_across_changes_of_fields(edits: &mut [RequestEdit]) {
    let mut prompt: Vec<Option<&[Message]>> = Vec::new();
    let mut tools = None;
    for edit in edits {
        let added = Vec::from_iter(edit.added.iter().map(|segment| match segment {
            Segment::Prompt(messages) => Some(*messages),
            _ => None,
        }));
        let mut repeated = 0;
        if edit.kept == 0 && edit.fields.get("tools") == tools {
            let pairs = prompt.iter().zip(&added).take(added.len().saturating_sub(1));
            repeated = pairs.take_while(|(old, new)| old.is_some() && old == new).count();
            edit.keeps_all = repeated == prompt.len();
        }
        prompt.truncate(edit.kept);
        prompt.extend(added);
        edit.kept += repeated;
        edit.added.drain(..repeated);
        tools = edit.fields.get("tools");
    }
}

/// Servers parse a call's arguments and the template writes them anew, so their spacing is lost.
fn call_as_written(call: &Value) -> String {
    let function = &call["function"];
    let parsed = function["arguments"].as_str().and_then(|text| serde_json::from_str(text).ok());
    let arguments: Value = parsed.unwrap_or_else(|| function["arguments"].clone());
    spaced_json(&json!({"name": function["name"], "arguments": arguments}))
}

/// Chat templates write JSON as Python does, with a space after each comma and colon.
fn spaced_json(value: &Value) -> String {
    format!("{value:#}").lines().map(str::trim).collect::<Vec<_>>().join(" ")
}

/// Whether the segment is the previous answer as the server generated it, and so was in its cache.
/// A template writes a tool call anew, and an application may drop the reasoning or edit the text.
fn holds_answer(
    segment: &Segment,
    previous: &Turn,
    traced: &TracedMessage,
    generated_tokens: Option<u32>,
) -> bool {
    let sent = match segment {
        Segment::Prompt(messages) => &messages[0],
        _ => return previous.recorded_tool_call().is_none(),
    };
    let is_same_text = previous.answer.as_ref().is_none_or(|own| own.text() == sent.text());
    // Hidden reasoning shows as a count that is far above the text's.
    let is_all = generated_tokens.is_some_and(|tokens| tokens <= traced.tokens() * 5 / 4 + 2);
    sent.tool_calls.is_empty() && is_same_text && is_all
}

/// An answer that several streams hold must have the same text in all, so it cannot be a live one.
fn fix_shared_answers(trees: &mut [Conversation]) {
    fn answers(trees: &mut [Conversation]) -> impl Iterator<Item = &mut TracedMessage> {
        let turns = trees.iter_mut().flat_map(Conversation::all_turns_mut);
        let messages =
            turns.flat_map(|turn| &mut turn.traced_prompt).flat_map(|own| &mut own.added);
        messages.filter(|message| message.role == Role::Assistant)
    }
    let mut counts: HashMap<Option<Block>, usize> = HashMap::new();
    for answer in answers(trees) {
        *counts.entry(answer.blocks.iter().last()).or_default() += 1;
    }
    for answer in answers(trees) {
        answer.is_answer &= counts[&answer.blocks.iter().last()] == 1;
    }
}
