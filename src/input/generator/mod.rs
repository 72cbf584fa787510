//! Synthetic conversations from a config in the format of vLLM's multi-turn benchmark.

mod distribution;
mod section;
mod text;

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use distribution::Distribution;
use section::Section;
use text::Writer;

use super::{Dataset, Notes, encoding};
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::{Error, Result};
use crate::base::seed;
use crate::base::text::grouped;
use crate::tokenizer::Tokenizer;

const FILETYPE: &str = "generate_conversations";
/// Limits that turn a slip of the finger into an error, and not into an exhausted machine.
const MOST_TOKENS: u64 = 1_000_000_000;
const MOST_MESSAGES: u64 = 50_000_000;

#[derive(Debug)]
pub struct Generator {
    /// The config as it was given, to show among the settings.
    pub config: Map<String, Value>,
    pub print_stats: bool,
    pub num_conversations: usize,
    source_text: String,
    num_messages: Distribution,
    common_prefix: Distribution,
    own_prefix: Distribution,
    question: Distribution,
    answer: Distribution,
}

/// One conversation's sizes in tokens.
struct Sizes {
    own_prefix: u32,
    turns: Vec<(u32, u32)>,
}

impl Generator {
    pub fn recognises(record: &Map<String, Value>) -> bool {
        ["filetype", "num_conversations", "prompt_input"]
            .iter()
            .any(|key| record.contains_key(*key))
    }

    pub fn new(config: Map<String, Value>, folder: &Path) -> Result<Self> {
        let keys = [
            "filetype",
            "num_conversations",
            "text_files",
            "print_stats",
            "prompt_input",
            "prompt_output",
        ];
        let top = Section::root(&config).allowing(&keys)?;
        if top.text("filetype")? != FILETYPE {
            return Err(top.invalid("filetype", &format!("must be \"{FILETYPE}\"")));
        }
        let sizes = ["num_turns", "common_prefix_num_tokens", "prefix_num_tokens", "num_tokens"];
        let input = top.section("prompt_input")?.allowing(&sizes)?;
        let output = top.section("prompt_output")?.allowing(&["num_tokens"])?;
        let optional = |key| match input.has(key) {
            true => Distribution::parse(&input, key),
            false => Ok(Distribution::ZERO),
        };
        let mut source_text = String::new();
        for name in top.texts("text_files")? {
            source_text += &read_text_file(name, folder).map_err(|error| error.at("text_files"))?;
            source_text.push('\n');
        }
        Ok(Self {
            print_stats: top.switch("print_stats")?,
            num_conversations: top.whole_number("num_conversations", 1, MOST_MESSAGES / 2)?
                as usize,
            source_text,
            num_messages: Distribution::parse(&input, "num_turns")?,
            common_prefix: optional("common_prefix_num_tokens")?,
            own_prefix: optional("prefix_num_tokens")?,
            question: Distribution::parse(&input, "num_tokens")?,
            answer: Distribution::parse(&output, "num_tokens")?,
            config: config.clone(),
        })
    }

    /// The first `wanted` conversations. Each depends on the seed and its own number alone.
    pub fn generate(&self, tokenizer: &Tokenizer, seed: u64, wanted: usize) -> Result<Dataset> {
        let mut rng = seed::rng(seed, "common prefix", &[]);
        let common_tokens = self.common_prefix.sample(&mut rng);
        let sizes = self.draw_sizes(seed, common_tokens, self.num_conversations.min(wanted))?;

        let writer = Writer::new(tokenizer, &self.source_text, seed)?;
        let mut common = String::new();
        writer.extend(&mut common, common_tokens, &mut rng);

        let conversation = |(index, sizes): (usize, Sizes)| {
            let mut rng = seed::rng(seed, "conversation text", &[index as u64]);
            let turn = |(number, &(question, answer)): (usize, &(u32, u32))| {
                let (mut text, mut tokens, mut written) = (String::new(), question, 0);
                if number == 0 {
                    text.clone_from(&common);
                    tokens += common_tokens + sizes.own_prefix;
                    written = common_tokens + writer.mark(&mut text, index, tokens - common_tokens);
                }
                writer.extend(&mut text, tokens - written, &mut rng);
                let mut placeholder = String::new();
                writer.extend(&mut placeholder, answer, &mut rng);
                Turn {
                    prompt: vec![Message {
                        tokens: Some(tokens),
                        ..Message::new(Role::User, text)
                    }],
                    answer: Some(Message {
                        tokens: Some(answer),
                        ..Message::new(Role::Assistant, placeholder)
                    }),
                    generated_tokens: None,
                }
            };
            Conversation {
                id: format!("CONV_ID_{index}"),
                turns: sizes.turns.iter().enumerate().map(turn).collect(),
            }
        };
        let conversations = sizes.into_iter().enumerate().map(conversation).collect();
        Ok(Dataset { format: "generated", conversations, notes: Notes::default() })
    }

    fn draw_sizes(&self, seed: u64, common_tokens: u32, count: usize) -> Result<Vec<Sizes>> {
        let too_much = |limit, what| {
            Error::usage(format!("the config asks for more than {} {what}", grouped(limit))).hint(
                "lower its sizes, give unbounded distributions a `max`, or use less of it with -n",
            )
        };
        let (mut messages, mut tokens) = (0, 0);
        let draw = |index| {
            let mut rng = seed::rng(seed, "conversation sizes", &[index as u64]);
            let num_turns = self.num_messages.sample(&mut rng).max(2).div_ceil(2);
            messages += 2 * u64::from(num_turns);
            if messages > MOST_MESSAGES {
                return Err(too_much(MOST_MESSAGES, "messages"));
            }
            let own_prefix = self.own_prefix.sample(&mut rng);
            let turn =
                |_| (self.question.sample(&mut rng).max(1), self.answer.sample(&mut rng).max(1));
            let turns: Vec<(u32, u32)> = (0..num_turns).map(turn).collect();
            let sizes = turns.iter().copied().chain([(common_tokens, own_prefix)]);
            tokens += sizes.map(|(a, b)| u64::from(a) + u64::from(b)).sum::<u64>();
            if tokens > MOST_TOKENS {
                return Err(too_much(MOST_TOKENS, "tokens"));
            }
            Ok(Sizes { own_prefix, turns })
        };
        (0..count).map(draw).collect()
    }
}

fn read_text_file(name: &str, config_folder: &Path) -> Result<String> {
    let places = [PathBuf::from(name), config_folder.join(name)];
    let path = places.iter().find(|path| path.exists()).ok_or_else(|| {
        Error::usage(format!("{name} is neither in the working directory nor beside the config"))
            .hint("put the file there, or remove `text_files` to draw words from the tokenizer")
    })?;
    let text = encoding::read_text(path)?;
    if text.trim().is_empty() {
        return Err(Error::usage(format!("{} is empty", path.display())));
    }
    Ok(text)
}

#[cfg(test)]
mod tests;
