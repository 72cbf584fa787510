//! A count of what was mended or skipped while reading, by reason.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::base::text::{counted, excerpt, printable};

/// One kind of change to the input, in the words of its report: "skipped 2 conversations with no
/// question". Reports are sorted by these fields, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InputNote {
    action: &'static str,
    noun: &'static str,
    reason: &'static str,
    /// Whether the cause is a fault in the file, which `--strict` refuses. The other causes are a
    /// format's custom and a flag.
    is_irregular: bool,
}

const fn irregular(action: &'static str, noun: &'static str, reason: &'static str) -> InputNote {
    InputNote { action, noun, reason, is_irregular: true }
}

const fn routine(action: &'static str, noun: &'static str, reason: &'static str) -> InputNote {
    InputNote { action, noun, reason, is_irregular: false }
}

pub const NO_QUESTION: InputNote = irregular("skipped", "conversation", "with no question");
pub const UNKNOWN_ROLE: InputNote = irregular("skipped", "conversation", "with an unknown role");
pub const NOT_TEXT: InputNote =
    irregular("skipped", "conversation", "with a message that is not text");
pub const BAD_TOOLS: InputNote =
    irregular("skipped", "conversation", "with unreadable tools or tool calls");
pub const REPEATED_ID: InputNote = irregular("renamed", "conversation", "with a repeated id");
pub const LONE_SURROGATE: InputNote =
    irregular("mended", "conversation", "with half a character in it");
pub const EMPTY_MESSAGE: InputNote = irregular("dropped", "message", "with no text");
pub const LEADING_ANSWER: InputNote = irregular("dropped", "answer", "with no question before");
pub const AFTER_LAST_TURN: InputNote = irregular("dropped", "message", "after the last turn");
pub const SAME_SIDE: InputNote =
    irregular("merged", "message", "from the same side as the one before");
pub const EMPTY_REQUEST: InputNote = irregular("skipped", "request", "with an empty prompt");
pub const NO_MESSAGES: InputNote =
    irregular("skipped", "request", "for which the log has no messages");
pub const OTHER_API: InputNote =
    irregular("skipped", "request", "in Gemini's API, which is not read");
pub const SEVERAL_PROMPTS: InputNote =
    irregular("skipped", "request", "with several prompts, or with token ids");
pub const CUT_LINE: InputNote = irregular("skipped", "last line", "cut short");
pub const NO_TIME: InputNote =
    irregular("started", "request", "without a time together with the one before");
pub const NO_OUTPUT_LENGTH: InputNote =
    irregular("read", "request", "without the length of its answer");
pub const LOST_HISTORY: InputNote =
    irregular("kept only the new input of", "request", "whose previous response is not in the log");
pub const UNREADABLE_REPLY: InputNote =
    irregular("could not read", "recorded answer", "in an unknown form");
pub const VENDORS_ITEM: InputNote = irregular(
    "left out",
    "item",
    "that only the vendor can read, such as a stored file or a call of its own tools",
);
pub const VENDORS_TOOL: InputNote = irregular("left out", "tool", "that only the vendor can run");
pub const VENDORS_PART: InputNote = irregular(
    "made plain text of",
    "block",
    "in a form that only Anthropic has, such as a search's results",
);
pub const LOST_SUBAGENT: InputNote =
    irregular("skipped", "sub-agent", "whose parent never called a model");
pub const SUBAGENT_ELSEWHERE: InputNote =
    irregular("did not link", "sub-agent", "kept in another file");

pub const NO_USAGE: InputNote =
    irregular("read", "transcript", "with neither a system prompt nor the usage to size filler by");
pub const FEW_HASHES: InputNote = irregular(
    "read",
    "request",
    "with fewer hashes than blocks, so no other request can share the rest",
);

pub const LONGER_THAN_RECORDED: InputNote =
    routine("read", "request", "with far more text than the recorded count of tokens");
pub const SHORT_COUNT: InputNote =
    routine("sized", "answer", "by the text, as the recorded count is far too low");
pub const EMPTY_SPAN: InputNote =
    routine("skipped", "span", "with a call of a model but not its messages");
pub const FAILED_REQUEST: InputNote = routine("skipped", "request", "that had failed");
pub const GATEWAYS_OWN: InputNote =
    routine("skipped", "request", "that the gateway answered from its cache");
pub const NOT_GENERATION: InputNote =
    routine("skipped", "request", "for something other than generated text");
pub const TEXT_COMPLETION: InputNote = routine(
    "made a user's message of",
    "text completion",
    "(--api completions --no-chat-template sends the bare text)",
);
pub const TIME_IN_SECONDS: InputNote = routine("took", "time", "without a unit to be in seconds");
pub const TIME_IN_MILLISECONDS: InputNote =
    routine("took", "time", "without a unit to be in milliseconds");
pub const ADDS_TO_SESSION: InputNote =
    routine("took", "row", "of a session to hold only the new input, as AIPerf does");
pub const NO_HASHES: InputNote =
    routine("read", "request", "without prefix hashes, so no other request can share the input");
pub const OTHER_BLOCK_SIZE: InputNote = routine(
    "sized the blocks of",
    "request",
    "to fit the number of hashes; a `block_size` in each row would settle that",
);
pub const ANSWER_UNUSED: InputNote = routine(
    "left out",
    "recorded answer",
    "of single prompts; to ask for a length, give each record `output_tokens`",
);
pub const FILLED: InputNote = routine(
    "added filler to",
    "request",
    "for what the transcript lacks, such as the system prompt and the tools",
);
pub const FILLED_BY_ESTIMATE: InputNote = routine(
    "added filler to",
    "request",
    "for what the transcript lacks, by estimate; -m makes the sizes exact",
);
pub const JOINED_PART: InputNote = routine("joined", "part", "to the part before");
pub const OVERLAP: InputNote = routine("dropped", "message", "repeated from the part before");
pub const PROMPT_LENGTH: InputNote =
    routine("skipped", "conversation", "outside the prompt lengths asked for");
pub const CUT_AT_LENGTH: InputNote = routine("cut", "conversation", "at --max-prompt-length");
pub const CUT_FOR_CONTEXT: InputNote = routine("cut", "conversation", "to fit the context");
pub const SKIPPED_FOR_CONTEXT: InputNote =
    routine("skipped", "conversation", "too long for the context");
pub const WINDOWED: InputNote = routine("slid a window over", "conversation", "to fit the context");
pub const TOO_FEW_TURNS: InputNote = routine("skipped", "conversation", "below --min-turns");
pub const CONTENT_LENGTH: InputNote =
    routine("skipped", "conversation", "outside the content lengths asked for");
pub const NOT_PLAIN: InputNote = routine("skipped", "conversation", "with tools or images");

/// No more names than this are listed, of keys or of files.
const MOST_NAMES: usize = 12;

/// Any number of records may hold it at once, to note what they are left with.
#[derive(Debug, Default)]
pub struct Notes {
    counts: RefCell<BTreeMap<InputNote, usize>>,
    /// Each key that seems to matter and that no reader has used, with how often that was.
    unused_keys: RefCell<BTreeMap<String, usize>>,
    /// The names of a folder's files that were not read.
    pub(super) unread_files: Vec<String>,
}

impl Notes {
    pub fn add(&self, note: InputNote) {
        *self.counts.borrow_mut().entry(note).or_default() += 1;
    }

    pub(super) fn add_unused(&self, key: &str) {
        *self.unused_keys.borrow_mut().entry(excerpt(key, 60)).or_default() += 1;
    }

    pub(super) fn extend(&self, other: Notes) {
        for (note, count) in other.counts.into_inner() {
            *self.counts.borrow_mut().entry(note).or_default() += count;
        }
        for (key, count) in other.unused_keys.into_inner() {
            *self.unused_keys.borrow_mut().entry(key).or_default() += count;
        }
    }

    /// A line of text for each kind of note, with its count.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (note, &count) in self.counts.borrow().iter() {
            lines.push(format!("{} {} {}", note.action, counted(count, note.noun), note.reason));
        }
        let keys = self.unused_keys.borrow();
        if !keys.is_empty() {
            let named =
                keys.iter().map(|(key, &count)| format!("`{key}` ({})", counted(count, "time")));
            lines.push(format!("left out {}", listed(named.collect())));
        }
        if !self.unread_files.is_empty() {
            lines.push(format!("did not read {}", listed(self.unread_files.clone())));
        }
        lines
    }

    /// Names a fault in the file, such as "this message with no text", if any has been noted.
    pub(super) fn first_irregularity(&self) -> Option<String> {
        if let Some(note) = self.counts.borrow().keys().find(|note| note.is_irregular) {
            return Some(format!("this {} {}", note.noun, note.reason));
        }
        let key = printable(self.unused_keys.borrow().keys().next()?);
        Some(format!("the key `{key}`, which would be left out"))
    }
}

fn listed(mut names: Vec<String>) -> String {
    if names.len() > MOST_NAMES {
        let num_more = names.split_off(MOST_NAMES).len();
        names.push(format!("and {num_more} more"));
    }
    printable(&names.join(", "))
}
