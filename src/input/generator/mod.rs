//! Synthetic conversations from a config in the format of vLLM's multi-turn benchmark.

mod config;
mod distribution;
mod documents;
mod images;
mod limits;
mod sizes;
mod subagents;
mod text;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::Value;

use config::ConfigSection;
use limits::MAX_MESSAGES;
use sizes::{ConversationSizes, SizeDistributions, TurnSizes};
use text::TextGenerator;

use super::file::read_text;
use super::images::text_part;
use super::record::JsonObject;
use super::size_limit::check_conversations;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::memory::{BYTES_PER_CONVERSATION, check_room};
use crate::base::seed::{self, Rng};
use crate::base::tree::{Launch, SubAgent, TurnId};
use crate::model::Tokenizer;

const FILETYPE: &str = "generate_conversations";
const TOP_LEVEL_KEYS: [&str; 7] = [
    "filetype",
    "num_conversations",
    "text_files",
    "print_stats",
    "prompt_input",
    "prompt_output",
    "subagents",
];
const PROMPT_INPUT_KEYS: [&str; 6] = [
    "num_turns",
    "common_prefix_num_tokens",
    "shared_documents",
    "prefix_num_tokens",
    "num_tokens",
    "images",
];
/// Every conversation has at least two messages.
const MAX_CONVERSATIONS: u64 = MAX_MESSAGES / 2;

#[derive(Debug)]
pub struct Generator {
    /// The config as it was given, to show among the settings.
    pub config: JsonObject,
    /// Whether the config asks for the generated sizes to be printed.
    pub print_stats: bool,
    pub num_conversations: usize,
    /// The text of all the config's `text_files`. It is empty if there are none.
    pub(super) source_text: String,
    distributions: SizeDistributions,
}

/// The text that every conversation opens with.
struct CommonPrefix {
    text: String,
    tokens: u32,
}

impl Generator {
    /// Whether a file's only record looks like a generator config.
    pub fn recognises(record: &JsonObject) -> bool {
        ["filetype", "num_conversations", "prompt_input"]
            .iter()
            .any(|key| record.contains_key(*key))
    }

    /// Checks a config and reads its text files, which may be in the config's `folder`.
    pub fn new(config: JsonObject, folder: &Path) -> Result<Self> {
        let top = ConfigSection::root(&config);
        top.allow_only(&TOP_LEVEL_KEYS)?;
        if top.text("filetype")? != FILETYPE {
            return Err(top.invalid("filetype", &format!("must be \"{FILETYPE}\"")));
        }
        let input = top.section("prompt_input")?;
        input.allow_only(&PROMPT_INPUT_KEYS)?;
        let output = top.section("prompt_output")?;
        output.allow_only(&["num_tokens"])?;

        let mut source_text = String::new();
        for name in top.file_names("text_files")? {
            source_text += &read_text_file(name, folder).map_err(|error| error.at("text_files"))?;
            source_text.push('\n');
        }
        let print_stats = top.boolean("print_stats")?;
        let num_conversations =
            top.whole_number("num_conversations", 1, MAX_CONVERSATIONS)? as usize;
        let distributions = SizeDistributions::parse(&top, &input, &output)?;
        Ok(Self { config, print_stats, num_conversations, source_text, distributions })
    }

    /// Makes the first `wanted` conversations. Each depends on the seed and its own index alone.
    pub fn generate(
        &self,
        tokenizer: &Tokenizer,
        seed: u64,
        wanted: usize,
    ) -> Result<Vec<Conversation>> {
        // All the sizes are drawn first, so that an absurd one is refused before any text is made.
        let mut rng = seed::rng(seed, "common prefix", &[]);
        let prefix_tokens = self.distributions.common_prefix.sample(&mut rng, 0);
        let count = self.num_conversations.min(wanted);
        check_conversations(count)?;
        let all_sizes = self.distributions.draw_all(seed, prefix_tokens, count)?;
        let num_turns = all_sizes.iter().map(|sizes| sizes.all_turns().count()).sum();
        check_room(num_turns, "turn", BYTES_PER_CONVERSATION)?;

        let text_generator = TextGenerator::new(tokenizer, &self.source_text, seed)?;
        let prefix_text = text_generator.text(prefix_tokens, &mut rng);
        let prefix = CommonPrefix { text: prefix_text, tokens: prefix_tokens };
        let subagents = self.distributions.subagents.as_ref();
        let tokens = subagents.map_or(0, |subagents| subagents.common_prefix_tokens(seed));
        let subagent_prefix = CommonPrefix { text: text_generator.text(tokens, &mut rng), tokens };
        let make = |(index, sizes): (usize, ConversationSizes)| {
            let mut tree = self.conversation(index, &sizes, &prefix, &text_generator, seed);
            add_subagents(&mut tree, index, &sizes, &subagent_prefix, &text_generator, seed);
            tree
        };
        Ok(all_sizes.into_par_iter().enumerate().map(make).collect())
    }

    fn conversation(
        &self,
        index: usize,
        sizes: &ConversationSizes,
        prefix: &CommonPrefix,
        text_generator: &TextGenerator,
        seed: u64,
    ) -> Conversation {
        let mut rng = seed::rng(seed, "conversation text", &[index as u64]);

        // The first question is the common prefix, a shared document, and then text of its own.
        let mut opening = prefix.text.clone();
        let mut opening_tokens = prefix.tokens;
        if let Some(document) = sizes.document {
            document.append_to(&mut opening, text_generator, seed);
            opening_tokens += document.tokens;
        }
        let own_tokens = sizes.own_prefix + sizes.turns[0].question;
        text_generator.append_unique(&mut opening, index, own_tokens, &mut rng);
        opening_tokens += own_tokens;
        let content = self.with_images(opening, sizes.images, &mut rng);
        let first = counted_message(Role::User, content, opening_tokens);
        stream(format!("CONV_ID_{index}"), first, &sizes.turns, text_generator, &mut rng)
    }

    /// Makes a message's content. The text comes first, so that its shared part is still a prefix.
    fn with_images(&self, text: String, count: u32, rng: &mut Rng) -> Value {
        let images = match &self.distributions.images {
            Some(images) if count > 0 => images,
            _ => return Value::String(text),
        };
        let mut parts = vec![text_part(&text)];
        for _ in 0..count {
            parts.push(images.random_part(rng));
        }
        Value::Array(parts)
    }
}

fn add_subagents(
    tree: &mut Conversation,
    index: usize,
    sizes: &ConversationSizes,
    prefix: &CommonPrefix,
    text_generator: &TextGenerator,
    seed: u64,
) {
    let mut rng = seed::rng(seed, "sub-agent text", &[index as u64]);
    for (number, own) in (1..).zip(&sizes.subagents) {
        let own_tokens = own.own_prefix + own.turns[0].question;
        let mut opening = prefix.text.clone();
        // No other conversation or sub-agent has this mark.
        let mark = index + number * MAX_CONVERSATIONS as usize;
        text_generator.append_unique(&mut opening, mark, own_tokens, &mut rng);
        let first = counted_message(Role::User, opening.into(), prefix.tokens + own_tokens);
        let id = format!("{}/agent-{number}", tree.id);
        let conversation = stream(id, first, &own.turns, text_generator, &mut rng);
        let launch = Launch { parent: TurnId { stream: 0, turn: own.after_turn }, overlaps: false };
        tree.add_subagent(SubAgent { conversation, launch }, own.join_turn);
    }
}

/// Makes the answers and the later questions that follow a first question.
fn stream(
    id: String,
    first_question: Message,
    turns: &[TurnSizes],
    text_generator: &TextGenerator,
    rng: &mut Rng,
) -> Conversation {
    let mut messages = vec![first_question];
    for (turn_index, turn) in turns.iter().enumerate() {
        if turn_index > 0 {
            let question = text_generator.text(turn.question, rng);
            messages.push(counted_message(Role::User, question.into(), turn.question));
        }
        let answer = text_generator.text(turn.answer, rng);
        messages.push(counted_message(Role::Assistant, answer.into(), turn.answer));
    }
    Conversation::from_messages(id, messages)
}

/// Makes a message whose tokens are known, so that it need not be tokenized.
fn counted_message(role: Role, mut content: Value, tokens: u32) -> Message {
    if let Value::String(text) = &mut content {
        text.shrink_to_fit();
    }
    Message { tokens: Some(tokens), ..Message::new(role, content) }
}

fn read_text_file(name: &str, config_folder: &Path) -> Result<String> {
    let candidates = [PathBuf::from(name), config_folder.join(name)];
    let Some(path) = candidates.iter().find(|path| path.exists()) else {
        let message = format!("{name} is neither in the working directory nor beside the config");
        return Err(Error::input(message)
            .hint("put the file there, or remove `text_files` to draw words from the tokenizer"));
    };
    let text = read_text(path)?;
    if text.trim().is_empty() {
        return Err(Error::input(format!("{} is empty", path.display())));
    }
    Ok(text)
}

#[cfg(test)]
mod tests;
