//! Drawing the sizes of every conversation, and checking their totals against the limits.

use super::config::ConfigSection;
use super::distribution::Distribution;
use super::documents::{SharedDocument, SharedDocuments};
use super::images::Images;
use super::limits::{MAX_IMAGE_BYTES, MAX_MESSAGES, MAX_TOKENS};
use super::subagents::{SubAgentDistributions, SubAgentSizes};
use crate::base::error::{Error, Result};
use crate::base::seed::{self, Rng};
use crate::base::text::grouped;

/// The least that an image counts towards the limit, since even the smallest has its headers.
const MIN_IMAGE_BYTES: u64 = 1024;

/// What a config says about sizes. All sizes of text are in tokens.
#[derive(Debug)]
pub struct SizeDistributions {
    /// The messages of a conversation, questions and answers together.
    num_messages: Distribution,
    /// The opening that all conversations share. It is drawn once.
    pub common_prefix: Distribution,
    documents: Option<SharedDocuments>,
    pub images: Option<Images>,
    /// The text before the first question that a conversation shares with no other.
    own_prefix: Distribution,
    pub question: Distribution,
    answer: Distribution,
    pub subagents: Option<SubAgentDistributions>,
}

/// The sizes drawn for one conversation.
pub struct ConversationSizes {
    pub document: Option<SharedDocument>,
    /// The tokens of the conversation's own prefix.
    pub own_prefix: u32,
    /// The number of images in the first question.
    pub images: u32,
    /// A conversation has at least one turn.
    pub turns: Vec<TurnSizes>,
    pub subagents: Vec<SubAgentSizes>,
}

/// The tokens of a question and of its answer.
pub struct TurnSizes {
    pub question: u32,
    pub answer: u32,
}

impl SizeDistributions {
    /// Reads a config's `prompt_input`, `prompt_output` and `subagents`.
    pub fn parse(
        top: &ConfigSection,
        input: &ConfigSection,
        output: &ConfigSection,
    ) -> Result<Self> {
        Ok(Self {
            num_messages: Distribution::parse(input, "num_turns")?,
            common_prefix: Distribution::parse_or(input, "common_prefix_num_tokens", 0)?,
            documents: input.parse_optional("shared_documents", SharedDocuments::parse)?,
            images: input.parse_optional("images", Images::parse)?,
            own_prefix: Distribution::parse_or(input, "prefix_num_tokens", 0)?,
            question: Distribution::parse(input, "num_tokens")?,
            answer: Distribution::parse(output, "num_tokens")?,
            subagents: top.parse_optional("subagents", SubAgentDistributions::parse)?,
        })
    }

    /// Draws the sizes of the first `count` conversations.
    pub fn draw_all(
        &self,
        seed: u64,
        common_prefix_tokens: u32,
        count: usize,
    ) -> Result<Vec<ConversationSizes>> {
        let mut messages = SizeBudget::new(MAX_MESSAGES, "messages");
        let mut tokens = SizeBudget::new(MAX_TOKENS, "tokens");
        let mut image_bytes = SizeBudget::new(MAX_IMAGE_BYTES, "bytes of images");
        let mut all_sizes = Vec::new();
        for index in 0..count {
            let mut rng = seed::rng(seed, "conversation sizes", &[index as u64]);
            let num_turns = self.num_messages.sample(&mut rng, index).max(2).div_ceil(2);
            // This is checked before the turns are drawn, as their sizes alone could fill memory.
            messages.spend(2 * u64::from(num_turns))?;

            let mut sizes = self.draw_one(seed, index, num_turns, &mut rng);
            if let Some(subagents) = &self.subagents {
                let draw_turns = |count, rng: &mut Rng| self.draw_turns(index, count, rng);
                sizes.subagents =
                    subagents.draw(seed, index, sizes.turns.len(), &mut messages, draw_turns)?;
                tokens.spend(
                    u64::from(subagents.common_prefix_tokens(seed)) * sizes.subagents.len() as u64,
                )?;
            }
            tokens.spend(u64::from(common_prefix_tokens) + sizes.tokens_after_common_prefix())?;
            if let Some(images) = &self.images {
                let bytes_each = images.pixel_bytes().max(MIN_IMAGE_BYTES);
                image_bytes.spend(u64::from(sizes.images) * bytes_each)?;
            }
            all_sizes.push(sizes);
        }
        Ok(all_sizes)
    }

    /// The order of the draws decides which conversations a seed gives.
    fn draw_one(
        &self,
        seed: u64,
        index: usize,
        num_turns: u32,
        rng: &mut Rng,
    ) -> ConversationSizes {
        let own_prefix = self.own_prefix.sample(rng, index);
        let turns = self.draw_turns(index, num_turns, rng);
        let document = self.documents.as_ref().map(|documents| documents.choose(seed, rng));
        let images = match &self.images {
            Some(images) => images.count.sample(rng, index),
            None => 0,
        };
        ConversationSizes { document, own_prefix, images, turns, subagents: Vec::new() }
    }

    fn draw_turns(&self, index: usize, num_turns: u32, rng: &mut Rng) -> Vec<TurnSizes> {
        let mut turns = Vec::with_capacity(num_turns as usize);
        for _ in 0..num_turns {
            let question = self.question.sample(rng, index).max(1);
            let answer = self.answer.sample(rng, index).max(1);
            turns.push(TurnSizes { question, answer });
        }
        turns
    }
}

impl ConversationSizes {
    /// The turns of the main agent and of its sub-agents.
    pub fn all_turns(&self) -> impl Iterator<Item = &TurnSizes> {
        self.turns.iter().chain(self.subagents.iter().flat_map(|subagent| &subagent.turns))
    }

    fn tokens_after_common_prefix(&self) -> u64 {
        let mut tokens = u64::from(self.own_prefix);
        if let Some(document) = self.document {
            tokens += u64::from(document.tokens);
        }
        for subagent in &self.subagents {
            tokens += u64::from(subagent.own_prefix);
        }
        for turn in self.all_turns() {
            tokens += u64::from(turn.question) + u64::from(turn.answer);
        }
        tokens
    }
}

/// A running total that may not pass its limit.
pub(super) struct SizeBudget {
    spent: u64,
    limit: u64,
    /// What is counted, as the error names it.
    unit: &'static str,
}

impl SizeBudget {
    fn new(limit: u64, unit: &'static str) -> Self {
        Self { spent: 0, limit, unit }
    }

    pub(super) fn spend(&mut self, amount: u64) -> Result<()> {
        self.spent += amount;
        if self.spent <= self.limit {
            return Ok(());
        }
        let message =
            format!("the config asks for more than {} {}", grouped(self.limit), self.unit);
        Err(Error::input(message).hint(
            "lower its sizes, give unbounded distributions a `max`, or use less of it with -n",
        ))
    }
}
