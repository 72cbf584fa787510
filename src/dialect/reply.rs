//! A reply as it builds up, event by event, whatever the API.

use std::collections::BTreeMap;
use std::mem;

use serde::{Deserialize, Serialize};

use super::json::into_string;
use super::usage::Usage;
use crate::base::clock::Time;
use crate::base::conversation::ThinkingBlock;

/// Choices from this index on are tracked as one, so that made-up indexes can't fill the memory.
const MAX_CHOICE_INDEX: u32 = 1024;

/// A reply's text, times and usage. A chunk is an event that carries output of any kind.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    pub usage: Usage,
    /// How long the request waited in the server's queue, by the server's own account.
    pub queue_ms: Option<f64>,
    /// The replica that answered, if the body names it.
    pub replica: Option<String>,
    /// The id under which the server has stored the reply, if it was asked to.
    pub response_id: Option<String>,
    /// The first choice's finish reason.
    pub finish_reason: Option<String>,
    /// Whether the server has marked the end of the stream.
    pub done: bool,
    /// Whether the reply came as one JSON document, so that its tokens have no times.
    pub whole: bool,
    /// When the first event that names a choice arrived, even if it had no output.
    pub first_event: Option<Time>,
    /// When the first chunk arrived.
    pub first_output: Option<Time>,
    /// When the first output that is not reasoning arrived.
    pub first_answer: Option<Time>,
    /// When the latest chunk arrived.
    pub last_output: Option<Time>,
    /// The number of chunks.
    pub chunks: u32,
    /// The number of chunks that arrived at the same time as the first, including the first.
    pub chunks_with_first: u32,
    /// The nanoseconds between each chunk and the next.
    pub gaps: Vec<u64>,

    // The text stays as bytes until it becomes an `Answer`, because an event may end in the middle
    // of a character.
    content: Vec<u8>,
    reasoning: Vec<u8>,
    other: Vec<u8>,
    first_chunk: Vec<u8>,
    /// Each block comes with the length that `reasoning` had at its start, and has no text yet.
    thinking_blocks: Vec<(usize, ThinkingBlock)>,
    /// The memory that those blocks take.
    thinking_block_bytes: usize,

    /// Whether the first choice has finished, once it has appeared. It is kept out of the map, as
    /// it is nearly always the only choice.
    first_choice_finished: Option<bool>,
    /// Whether each further choice that has appeared has finished, by its index.
    other_choices_finished: BTreeMap<u32, bool>,
    current_event: EventEffects,
}

/// What the event that is being decoded has added so far.
#[derive(Clone, Debug, Default, PartialEq)]
struct EventEffects {
    has_output: bool,
    /// Whether any of the output is not reasoning.
    has_answer: bool,
    /// The number of additions, whether or not they were text.
    num_additions: u32,
    latest_text: Option<TextAddition>,
}

/// A piece of text that was added to a reply.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TextAddition {
    pub choice: u32,
    pub kind: OutputKind,
    /// The text's address in memory, from which `EventPattern` finds it in the event.
    pub address: usize,
    pub len: usize,
}

/// The text of a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// The first choice's content, which goes into the history.
    pub content: String,
    /// The first choice's reasoning.
    pub reasoning: String,
    /// Tool calls and further choices, which only count as tokens.
    pub other: String,
    /// The text of the first event that carried output.
    pub first_chunk: String,
    /// The reasoning again, in the blocks that Anthropic's API sends it in.
    #[serde(default)]
    pub thinking_blocks: Vec<ThinkingBlock>,
    /// The text that goes into the history, if the content is not fit for that.
    #[serde(default)]
    pub substitute: Option<String>,
    /// The id under which the server has stored it, if it was asked to.
    #[serde(default)]
    pub response_id: Option<String>,
}

impl Answer {
    pub fn text_for_history(&self) -> &str {
        self.substitute.as_deref().unwrap_or(&self.content)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutputKind {
    Content,
    Reasoning,
    ToolCall,
}

impl Reply {
    pub(super) fn add_text(&mut self, choice: u32, kind: OutputKind, text: &[u8]) {
        if text.is_empty() {
            return;
        }
        match (choice, kind) {
            (0, OutputKind::Content) => self.content.extend_from_slice(text),
            (0, OutputKind::Reasoning) => self.reasoning.extend_from_slice(text),
            _ => self.other.extend_from_slice(text),
        }
        if self.chunks == 0 {
            self.first_chunk.extend_from_slice(text);
        }
        self.current_event.latest_text =
            Some(TextAddition { choice, kind, address: text.as_ptr().addr(), len: text.len() });
        self.mark_output(kind);
    }

    /// The reasoning and the signature that follow belong to this block.
    pub(super) fn begin_thinking_block(&mut self, redacted: Option<&[u8]>) {
        self.current_event.num_additions += 1;
        self.thinking_block_bytes += size_of::<ThinkingBlock>() + redacted.map_or(0, <[u8]>::len);
        let block = ThinkingBlock {
            text_before: self.content.len(),
            redacted: redacted.map(|data| String::from_utf8_lossy(data).into_owned()),
            ..ThinkingBlock::default()
        };
        self.thinking_blocks.push((self.reasoning.len(), block));
    }

    pub(super) fn add_signature(&mut self, signature: &[u8]) {
        if signature.is_empty() {
            return;
        }
        // A gateway may leave out the event that starts the block.
        if self.thinking_blocks.is_empty() {
            self.thinking_blocks.push((0, ThinkingBlock::default()));
        }
        self.current_event.num_additions += 1;
        self.thinking_block_bytes += signature.len();
        let (_, block) = self.thinking_blocks.last_mut().expect("there is one by now");
        block.signature += &String::from_utf8_lossy(signature);
    }

    /// Notes that the current event has output. Decoders call this directly for output that has no
    /// text, such as a tool call's opening.
    pub(super) fn mark_output(&mut self, kind: OutputKind) {
        self.current_event.num_additions += 1;
        self.current_event.has_output = true;
        if kind != OutputKind::Reasoning {
            self.current_event.has_answer = true;
        }
    }

    /// The text that the current event has added, if it has added one piece and nothing else.
    pub(super) fn sole_addition(&self) -> Option<TextAddition> {
        if self.current_event.num_additions == 1 { self.current_event.latest_text } else { None }
    }

    /// Notes that a choice has appeared. A finish reason that is not empty also finishes it.
    pub(super) fn update_choice(&mut self, choice: u32, finish_reason: &[u8]) {
        let is_finished = if choice == 0 {
            self.first_choice_finished.get_or_insert(false)
        } else {
            self.other_choices_finished.entry(choice.min(MAX_CHOICE_INDEX)).or_insert(false)
        };
        // DashScope sends the word "null" until the end.
        if matches!(finish_reason, b"" | b"null") {
            return;
        }
        *is_finished = true;
        if choice == 0 {
            self.finish_reason = Some(String::from_utf8_lossy(finish_reason).into_owned());
        }
    }

    /// Records the time of what the current event has added, and starts the next event.
    pub(super) fn end_event(&mut self, arrived: Time) {
        let event = mem::take(&mut self.current_event);
        if self.first_event.is_none() && self.has_choice() {
            self.first_event = Some(arrived);
        }
        if self.first_answer.is_none() && event.has_answer {
            self.first_answer = Some(arrived);
        }
        if event.has_output {
            self.count_chunk(arrived);
        }
    }

    fn count_chunk(&mut self, arrived: Time) {
        self.chunks += 1;
        let first_output = *self.first_output.get_or_insert(arrived);
        if arrived == first_output {
            self.chunks_with_first += 1;
        }
        if let Some(previous) = self.last_output {
            self.gaps.push((arrived - previous).as_nanos() as u64);
        }
        self.last_output = Some(arrived);
    }

    pub(super) fn text_len(&self) -> usize {
        self.content.len() + self.reasoning.len() + self.other.len() + self.thinking_block_bytes
    }

    pub(super) fn has_choice(&self) -> bool {
        self.num_choices() > 0
    }

    /// The number of choices that have appeared.
    pub(super) fn num_choices(&self) -> u64 {
        u64::from(self.first_choice_finished.is_some()) + self.other_choices_finished.len() as u64
    }

    /// Whether nothing but the usage could still be missing.
    pub fn is_complete(&self) -> bool {
        if self.done {
            return true;
        }
        self.first_choice_finished == Some(true)
            && self.other_choices_finished.values().all(|&is_finished| is_finished)
    }

    /// Moves the text out of the reply.
    pub fn take_answer(&mut self) -> Answer {
        let mut thinking_blocks = Vec::new();
        let mut end = self.reasoning.len();
        while let Some((start, block)) = self.thinking_blocks.pop() {
            let text = into_string(self.reasoning[start..end].to_vec());
            thinking_blocks.push(ThinkingBlock { text, ..block });
            end = start;
        }
        thinking_blocks.reverse();
        Answer {
            content: into_string(mem::take(&mut self.content)),
            reasoning: into_string(mem::take(&mut self.reasoning)),
            other: into_string(mem::take(&mut self.other)),
            first_chunk: into_string(mem::take(&mut self.first_chunk)),
            thinking_blocks,
            substitute: None,
            response_id: self.response_id.take(),
        }
    }
}
