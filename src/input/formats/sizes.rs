//! Traces with a row of sizes for each request: Mooncake's, with AIPerf's additions; Bailian's; and
//! tables such as Azure's and BurstGPT's.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::detect::has_dataset_key;
use super::format::{Format, RecordGroup};
use super::name::FormatName;
use crate::base::blocks::block_seed;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::{Error, Result};
use crate::base::text::grouped;
use crate::base::traced_prompt::{MOST_TOKENS, TracedMessage, TracedPrompt};
use crate::input::document::{Document, Origin};
use crate::input::images::place_images;
use crate::input::notes::{self, Notes};
use crate::input::record::{JsonObject, Record};
use crate::input::values::{
    MILLISECOND, SECOND, START_KEYS, Schedule, id_text, is_since_epoch, moment, normalize_numbers,
};

const INPUT_KEYS: [&str; 8] = [
    "input_length",
    "contexttokens",
    "request tokens",
    "input_tokens",
    "prompt_tokens",
    "input_len",
    "prompt_len",
    "num_prefill_tokens",
];
pub const OUTPUT_KEYS: [&str; 8] = [
    "output_length",
    "generatedtokens",
    "response tokens",
    "output_tokens",
    "completion_tokens",
    "output_len",
    "expected_output_len",
    "num_decode_tokens",
];
const SESSION_KEYS: [&str; 2] = ["session_id", "session id"];
const TEXT_KEYS: [&str; 3] = ["text_input", "input_text", "text"];
const MOONCAKE_BLOCK_SIZE: u32 = 512;
const BAILIAN_BLOCK_SIZE: u32 = 16;
/// This many rows show whether the blocks have their format's usual size.
const ROWS_CHECKED: usize = 200;

pub struct Sizes {
    name: FormatName,
    /// As AIPerf has it, a row holds only what is new in its session, and times are in milliseconds.
    is_aiperfs: bool,
    /// The times count from the trace's start. In milliseconds, they look like Unix times after twelve days.
    has_relative_times: bool,
    /// The tokens that each hash stands for, unless a row has a `block_size`.
    block_size: u32,
    is_block_size_usual: bool,
}

pub fn is_mooncake(record: &JsonObject) -> bool {
    let is_number = |key: &&str| record.get(*key).is_some_and(Value::is_number);
    // Any corpus has a `text`, so that alone is no sign.
    let is_timed_text = TEXT_KEYS.iter().any(|key| record.contains_key(*key))
        && ["timestamp", "delay", "output_length"].iter().any(is_number);
    let has_text = record.contains_key("text_input")
        || record.get("texts").is_some_and(|texts| texts[0]["contents"].is_array())
        || is_timed_text;
    (record.contains_key("input_length") && record.contains_key("hash_ids"))
        || (has_text && !has_dataset_key(&|key| record.contains_key(key)))
}

pub fn is_bailian(record: &JsonObject) -> bool {
    ["chat_id", "parent_chat_id", "input_length"].iter().all(|key| record.contains_key(*key))
}

pub fn has_sizes(record: &JsonObject) -> bool {
    INPUT_KEYS.iter().any(|key| record.contains_key(*key))
}

impl Sizes {
    pub fn new(name: FormatName, document: &Document) -> Self {
        let first = document.peek(0).unwrap_or_default();
        let is_aiperfs = name == FormatName::Mooncake
            || (name == FormatName::Sizes
                && first.contains_key("input_length")
                && document.origin() != Origin::Table);
        let first_time =
            START_KEYS.iter().find_map(|key| moment(first.get(*key)?, key, MILLISECOND).ok()?);
        let has_relative_times = first_time.is_some_and(|time| !is_since_epoch(time));
        let usual =
            if name == FormatName::Bailian { BAILIAN_BLOCK_SIZE } else { MOONCAKE_BLOCK_SIZE };
        let block_size = infer_block_size(document, usual);
        Self {
            name,
            is_aiperfs,
            has_relative_times,
            block_size,
            is_block_size_usual: block_size == usual,
        }
    }

    /// Returns None for a row that is skipped. `seed` is that of the tokens which no hash covers.
    fn read_row(&self, row: &mut Record, seed: u64, earlier: &mut Earlier) -> Result<Option<Turn>> {
        let start = self.start_of(row)?;
        let is_failure = normalize_numbers(row.peek("response tokens").clone()) == 0;
        if is_failure || normalize_numbers(row.peek(row.first_of(&INPUT_KEYS)).clone()) == 0 {
            row.note(if is_failure { notes::FAILED_REQUEST } else { notes::EMPTY_REQUEST });
            row.ignore_rest();
            return Ok(None);
        }
        let answer_tokens = row.tokens(&OUTPUT_KEYS)?;
        let mut turn = match take_text(row) {
            Some(text) => {
                let mut prompt = vec![Message::new(Role::User, text)];
                place_images(row, &mut prompt)?;
                Turn { prompt, answer_tokens, ..Turn::default() }
            }
            None => {
                let mut prompt = self.traced_prompt(row, seed)?;
                if self.is_aiperfs
                    && let Some(previous) = earlier.turns.last()
                {
                    row.note(notes::ADDS_TO_SESSION);
                    add_history(&mut prompt, previous, seed)?;
                }
                let turn = Turn::traced(prompt, answer_tokens.unwrap_or(0), None)?;
                if answer_tokens.is_none() {
                    row.note(notes::NO_OUTPUT_LENGTH);
                }
                Turn { answer_tokens, ..turn }
            }
        };
        if earlier
            .turns
            .first()
            .is_some_and(|first| first.prompt.is_empty() != turn.prompt.is_empty())
        {
            return Err(Error::input("its session has both text and sizes")
                .hint("give every row the same kind"));
        }
        turn.recorded_latency = row.seconds("elapsed time")?;
        let wait = if earlier.turns.is_empty() { None } else { row.milliseconds("delay")? };
        turn.delay = earlier.schedule.next(start, wait, turn.recorded_latency);
        row.ignore(&[
            "chat_id",
            "parent_chat_id",
            "session_id",
            "session id",
            "total tokens",
            "total_tokens",
        ]);
        Ok(Some(turn))
    }

    fn start_of(&self, row: &mut Record) -> Result<Option<Duration>> {
        let key = row.first_of(&START_KEYS);
        if !self.has_relative_times {
            return row.moment(&[key], if self.is_aiperfs { MILLISECOND } else { SECOND });
        }
        // Mooncake, Bailian and BurstGPT each have a unit, and any other table may have any.
        if self.name == FormatName::Sizes && row.has(key) && !row.has("request tokens") {
            row.note(if self.is_aiperfs {
                notes::TIME_IN_MILLISECONDS
            } else {
                notes::TIME_IN_SECONDS
            });
        }
        if self.is_aiperfs { row.milliseconds(key) } else { row.seconds(key) }
    }

    fn traced_prompt(&self, row: &mut Record, seed: u64) -> Result<TracedPrompt> {
        let Some(tokens) = row.tokens(&INPUT_KEYS)? else {
            return Err(Error::input("it has neither `input_length` nor `text_input`"));
        };
        let hashes: Vec<i128> =
            serde_json::from_value(normalize_numbers(row.optional_list("hash_ids")?.into()))
                .map_err(|_| Error::input("`hash_ids` must be whole numbers"))?;
        let block_size = row.tokens(&["block_size"])?.unwrap_or(self.block_size);
        if hashes.is_empty() {
            row.note(notes::NO_HASHES);
        } else if hashes.len() as u64 > u64::from(tokens).div_ceil(block_size.max(1).into()) {
            let problem = format!(
                "{} hashes can't be blocks of {block_size} in {} tokens",
                hashes.len(),
                grouped(tokens.into())
            );
            return Err(Error::input(problem).hint("give each row its `block_size`"));
        } else if (hashes.len() as u32) < tokens / block_size.max(1) {
            row.note(notes::FEW_HASHES);
        } else if !self.is_block_size_usual {
            row.note(notes::OTHER_BLOCK_SIZE);
        }
        // Equal hashes are the same block in all of the requests, so they share one scope.
        let seeds: Vec<u64> = hashes.iter().map(|&hash| block_seed(hash, xxh3_64(b""))).collect();
        TracedPrompt::single(
            tokens,
            block_size,
            &seeds,
            xxh3_64_with_seed(&tokens.to_le_bytes(), seed),
        )
    }
}

/// Returns the `usual` size, unless the first rows have more hashes than that allows. The size is
/// then the largest power of two that fits all of those rows, if there is one.
fn infer_block_size(document: &Document, usual: u32) -> u32 {
    let counts = |index| {
        let row = document.peek(index).ok().filter(|row| !row.contains_key("block_size"))?;
        let tokens = normalize_numbers(row.get("input_length")?.clone()).as_u64()?;
        Some((tokens, row.get("hash_ids")?.as_array()?.len() as u64))
    };
    let rows: Vec<(u64, u64)> = (0..document.len().min(ROWS_CHECKED)).filter_map(counts).collect();
    let has_too_many =
        rows.iter().any(|&(tokens, hashes)| hashes > tokens.div_ceil(usual.into()).max(1));
    if !has_too_many {
        return usual;
    }
    let fits = |&size: &u32| {
        let size = u64::from(size);
        rows.iter()
            .all(|&(tokens, hashes)| (tokens / size..=tokens.div_ceil(size)).contains(&hashes))
    };
    (0..=usual.ilog2()).rev().map(|power| 1 << power).find(fits).unwrap_or(usual)
}

/// What has been read of a session.
#[derive(Default)]
struct Earlier {
    turns: Vec<Turn>,
    schedule: Schedule,
}

impl Format for Sizes {
    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        let ids = |key| Vec::from_iter(document.field_of_each(key).iter().map(id_text));
        if self.name == FormatName::Bailian {
            return Ok(chains(ids("chat_id"), ids("parent_chat_id")));
        }
        let [sessions, table_sessions] = SESSION_KEYS.map(ids);
        Ok(RecordGroup::by_id(
            sessions.into_iter().zip(table_sessions).map(|(one, other)| one.or(other)),
        ))
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let mut earlier = Earlier::default();
        for &index in indices {
            let seed = xxh3_64(&index.to_le_bytes());
            let turn = document
                .read(index, notes, |mut row| self.read_row(&mut row, seed, &mut earlier))?;
            earlier.turns.extend(turn);
        }
        if earlier.turns.is_empty() {
            return Ok(None);
        }
        Ok(Some(Conversation { turns: earlier.turns, ..Conversation::default() }))
    }
}

/// A row goes on with its parent's conversation, unless another row already has.
fn chains(ids: Vec<Option<String>>, parent_ids: Vec<Option<String>>) -> Vec<RecordGroup> {
    let mut groups: Vec<RecordGroup> = Vec::new();
    let mut group_ending_in = HashMap::new();
    for (index, (id, parent_id)) in ids.into_iter().zip(parent_ids).enumerate() {
        let position = parent_id.and_then(|id| group_ending_in.remove(&id)).unwrap_or(groups.len());
        match groups.get_mut(position) {
            Some(group) => group.indices.push(index),
            None => groups.push(RecordGroup::single(id.clone(), index)),
        }
        group_ending_in.extend(id.map(|id| (id, position)));
    }
    groups
}

/// Puts the previous request and its answer before a prompt.
fn add_history(prompt: &mut TracedPrompt, previous: &Turn, seed: u64) -> Result<()> {
    let Some(before) = &previous.traced_prompt else { return Ok(()) };
    let answer_tokens = previous.answer_tokens.unwrap_or(0).max(1);
    let blocks = [(seed, answer_tokens)].into_iter().collect();
    prompt.added[0].is_first_question = false;
    prompt.added.insert(
        0,
        TracedMessage { role: Role::Assistant, is_first_question: false, is_answer: true, blocks },
    );
    prompt.kept = before.kept + before.added.len();
    prompt.tokens += before.tokens + answer_tokens;
    prompt.unfilled = None;
    if prompt.tokens > MOST_TOKENS {
        return Err(Error::input(format!(
            "its session grows to over {} tokens",
            grouped(MOST_TOKENS.into())
        ))
        .hint("a row with a `session_id` holds only the new input"));
    }
    Ok(())
}

/// AIPerf may also give a text in pieces, as `texts: [{contents: [...]}]`.
pub fn take_text(row: &mut Record) -> Option<String> {
    if !row.peek("texts").is_array() {
        return row.text(row.first_of(&TEXT_KEYS));
    }
    let texts = row.take("texts");
    let pieces = texts.as_array()?.iter().flat_map(|text| match text["contents"].as_array() {
        Some(contents) => contents.as_slice(),
        None => std::slice::from_ref(text),
    });
    Some(pieces.filter_map(Value::as_str).collect())
}
