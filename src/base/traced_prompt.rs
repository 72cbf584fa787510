//! A traced prompt: its messages' lengths and the blocks that it shares with others, but no text.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::blocks::{Block, Blocks};
use super::conversation::Role;
use super::error::{Error, Result};
use super::text::grouped;

pub const MOST_TOKENS: u32 = 16_000_000;

/// A prompt is given as a change to the one before it, as whole ones would take gigabytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedPrompt {
    /// The length of the whole prompt.
    pub tokens: u32,
    /// It starts with this many of the previous prompt's messages.
    pub kept: usize,
    /// There is at least one.
    pub added: Vec<TracedMessage>,
    /// The seed of a last block that is not full, and the part of that block which is left empty.
    pub unfilled: Option<(u64, Range<u32>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TracedMessage {
    pub role: Role,
    /// Whether it is the user's first message in the prompt.
    pub is_first_question: bool,
    /// It is the answer to the request before it, so the server's own answer may take its place.
    #[serde(default)]
    pub is_answer: bool,
    pub blocks: Blocks,
}

/// How a prompt's tokens fall into blocks.
pub struct BlockLayout {
    /// The number of blocks that are full and have a hash.
    pub whole_blocks: usize,
    /// What follows those blocks, if anything does.
    pub tail: Option<Block>,
    pub unfilled: Option<(u64, Range<u32>)>,
}

impl BlockLayout {
    /// `seed_of` gives the seed of a block with a hash. Tokens that no hash covers get `own_seed`,
    /// which no other request may have.
    pub fn new(
        tokens: u32,
        block_size: u32,
        num_hashes: usize,
        seed_of: impl Fn(usize) -> u64,
        own_seed: u64,
    ) -> Result<Self> {
        if tokens > MOST_TOKENS || block_size == 0 {
            return Err(Error::input(format!(
                "a request may have up to {} tokens, in blocks of at least 1; this has {tokens} \
                 in blocks of {block_size}",
                grouped(MOST_TOKENS.into())
            )));
        }
        let tokens = tokens.max(1);
        let whole_blocks = num_hashes.min((tokens / block_size) as usize);
        let rest = tokens - whole_blocks as u32 * block_size;
        let mut layout = Self { whole_blocks, tail: None, unfilled: None };
        if rest > 0 && whole_blocks < num_hashes {
            let seed = seed_of(whole_blocks);
            layout.tail = Some((seed, rest));
            layout.unfilled = Some((seed, rest..block_size.min(MOST_TOKENS)));
        } else if rest > 0 {
            layout.tail = Some((own_seed, rest));
        }
        Ok(layout)
    }
}

impl TracedMessage {
    pub fn tokens(&self) -> u32 {
        self.blocks.tokens()
    }
}

impl TracedPrompt {
    /// A prompt of one message, which keeps nothing of the one before it.
    pub fn single(tokens: u32, block_size: u32, seeds: &[u64], own_seed: u64) -> Result<Self> {
        let layout =
            BlockLayout::new(tokens, block_size, seeds.len(), |index| seeds[index], own_seed)?;
        let whole = seeds[..layout.whole_blocks].iter().map(|&seed| (seed, block_size));
        let blocks = whole.chain(layout.tail).collect();
        let message =
            TracedMessage { role: Role::User, is_first_question: true, is_answer: false, blocks };
        Ok(Self {
            tokens: message.tokens(),
            kept: 0,
            added: vec![message],
            unfilled: layout.unfilled,
        })
    }
}
