//! Synthetic conversations from a config in the format of vLLM's multi-turn benchmark.

mod distribution;
mod documents;
mod images;
mod section;
mod text;

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::{Map, Value, json};

use distribution::Distribution;
use documents::{Document, Documents};
use images::Images;
use section::Section;
use text::Writer;

use super::read_text;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::seed::{self, Rng};
use crate::base::text::grouped;
use crate::model::Tokenizer;

const FILETYPE: &str = "generate_conversations";
/// Limits that turn a slip of the finger into an error, and not into an exhausted machine.
const MOST_TOKENS: u64 = 1_000_000_000;
const MOST_MESSAGES: u64 = 50_000_000;
const MOST_IMAGE_BYTES: u64 = 4_000_000_000;

#[derive(Debug)]
pub struct Generator {
    /// The config as it was given, to show among the settings.
    pub config: Map<String, Value>,
    pub print_stats: bool,
    pub num_conversations: usize,
    pub(super) source_text: String,
    num_messages: Distribution,
    common_prefix: Distribution,
    documents: Option<Documents>,
    own_prefix: Distribution,
    images: Option<Images>,
    question: Distribution,
    answer: Distribution,
}

/// One conversation's sizes in tokens.
struct Sizes {
    document: Option<Document>,
    own_prefix: u32,
    images: u32,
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
        let sizes = [
            "num_turns",
            "common_prefix_num_tokens",
            "shared_documents",
            "prefix_num_tokens",
            "num_tokens",
            "images",
        ];
        let input = top.section("prompt_input")?.allowing(&sizes)?;
        let output = top.section("prompt_output")?.allowing(&["num_tokens"])?;
        let optional = |key| input.has(key).then(|| input.section(key)).transpose();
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
            common_prefix: Distribution::parse_or(&input, "common_prefix_num_tokens", 0)?,
            documents: optional("shared_documents")?.map(Documents::parse).transpose()?,
            images: optional("images")?.map(Images::parse).transpose()?,
            own_prefix: Distribution::parse_or(&input, "prefix_num_tokens", 0)?,
            question: Distribution::parse(&input, "num_tokens")?,
            answer: Distribution::parse(&output, "num_tokens")?,
            config: config.clone(),
        })
    }

    /// The first `wanted` conversations. Each depends on the seed and its own number alone.
    pub fn generate(
        &self,
        tokenizer: &Tokenizer,
        seed: u64,
        wanted: usize,
    ) -> Result<Vec<Conversation>> {
        let mut rng = seed::rng(seed, "common prefix", &[]);
        let common_tokens = self.common_prefix.sample(&mut rng, 0);
        let sizes = self.draw_sizes(seed, common_tokens, self.num_conversations.min(wanted))?;

        let writer = Writer::new(tokenizer, &self.source_text, seed)?;
        let mut common = String::new();
        writer.extend(&mut common, common_tokens, &mut rng);
        let conversation = |(index, sizes): (usize, Sizes)| {
            let (mut opening, mut opening_tokens) = (common.clone(), common_tokens);
            if let Some(Document { number, tokens }) = sizes.document {
                writer.extend_marked(
                    &mut opening,
                    number,
                    tokens,
                    &mut seed::rng(seed, "document text", &[number as u64]),
                );
                opening_tokens += tokens;
            }
            self.conversation(index, &sizes, (opening, opening_tokens), &writer, seed)
        };
        Ok(sizes.into_par_iter().enumerate().map(conversation).collect())
    }

    /// `shared` is the text that it opens with as others do, and its tokens.
    fn conversation(
        &self,
        index: usize,
        sizes: &Sizes,
        shared: (String, u32),
        writer: &Writer,
        seed: u64,
    ) -> Conversation {
        let mut rng = seed::rng(seed, "conversation text", &[index as u64]);
        let sized = |role, content: Value, tokens| Message {
            tokens: Some(tokens),
            ..Message::new(role, content)
        };
        let (mut shared, mut messages) = (Some(shared), Vec::new());
        for &(question, answer) in &sizes.turns {
            messages.push(match shared.take() {
                Some((mut text, shared_tokens)) => {
                    writer.extend_marked(&mut text, index, sizes.own_prefix + question, &mut rng);
                    sized(
                        Role::User,
                        self.with_images(text, sizes.images, &mut rng),
                        shared_tokens + sizes.own_prefix + question,
                    )
                }
                None => sized(Role::User, writer.text(question, &mut rng).into(), question),
            });
            messages.push(sized(Role::Assistant, writer.text(answer, &mut rng).into(), answer));
        }
        Conversation::from_messages(format!("CONV_ID_{index}"), messages)
    }

    /// The text comes first, so that its shared part is still a prefix.
    fn with_images(&self, text: String, count: u32, rng: &mut Rng) -> Value {
        match self.images.as_ref().filter(|_| count > 0) {
            Some(images) => [json!({"type": "text", "text": text})]
                .into_iter()
                .chain((0..count).map(|_| images.draw(rng)))
                .collect(),
            None => text.into(),
        }
    }

    fn draw_sizes(&self, seed: u64, common_tokens: u32, count: usize) -> Result<Vec<Sizes>> {
        let spend = |total: &mut u64, more: u64, limit, what| {
            *total += more;
            if *total <= limit {
                return Ok(());
            }
            Err(Error::input(format!("the config asks for more than {} {what}", grouped(limit)))
                .hint(
                    "lower its sizes, give unbounded distributions a `max`, or use less of it \
                     with -n",
                ))
        };
        let (mut messages, mut tokens, mut image_bytes) = (0, 0, 0);
        let draw = |index: usize| {
            let rng = &mut seed::rng(seed, "conversation sizes", &[index as u64]);
            let num_turns = self.num_messages.sample(rng, index).max(2).div_ceil(2);
            spend(&mut messages, 2 * u64::from(num_turns), MOST_MESSAGES, "messages")?;
            let own_prefix = self.own_prefix.sample(rng, index);
            let turn = |_| {
                (self.question.sample(rng, index).max(1), self.answer.sample(rng, index).max(1))
            };
            let turns: Vec<(u32, u32)> = (0..num_turns).map(turn).collect();
            let document = self.documents.as_ref().map(|documents| documents.choose(seed, rng));
            let openings =
                [common_tokens, own_prefix, document.map_or(0, |document| document.tokens)];
            let sizes =
                turns.iter().flat_map(|&(question, answer)| [question, answer]).chain(openings);
            spend(&mut tokens, sizes.map(u64::from).sum(), MOST_TOKENS, "tokens")?;
            let (images, bytes_each) = self
                .images
                .as_ref()
                .map_or((0, 0), |images| (images.count.sample(rng, index), images.bytes_each()));
            // Even the smallest image has its headers.
            spend(
                &mut image_bytes,
                u64::from(images) * bytes_each.max(1024),
                MOST_IMAGE_BYTES,
                "bytes of images",
            )?;
            Ok(Sizes { document, own_prefix, images, turns })
        };
        (0..count).map(draw).collect()
    }
}

fn read_text_file(name: &str, config_folder: &Path) -> Result<String> {
    let places = [PathBuf::from(name), config_folder.join(name)];
    let path = places.iter().find(|path| path.exists()).ok_or_else(|| {
        Error::input(format!("{name} is neither in the working directory nor beside the config"))
            .hint("put the file there, or remove `text_files` to draw words from the tokenizer")
    })?;
    let text = read_text(path)?;
    if text.trim().is_empty() {
        return Err(Error::input(format!("{} is empty", path.display())));
    }
    Ok(text)
}

#[cfg(test)]
mod tests;
