//! Cutting a stream's prompts into the messages of a growing history.
//!
//! A trace does not say where its messages end. The first prompt is a system message and a user's
//! message. A later one keeps the blocks that it shares with the one before it. Its new blocks are
//! an assistant's message as long as the previous answer, and then a user's.

use super::blocks::BlockList;
use super::record::{Request, Trace};
use crate::base::conversation::Role;
use crate::base::error::Result;
use crate::base::traced_prompt::{BlockLayout, TracedMessage, TracedPrompt};

pub struct History<'a> {
    trace: &'a Trace,
    /// The role of each message of the latest prompt, and the number of whole blocks up to its end.
    messages: Vec<(Role, usize)>,
    latest_blocks: BlockList,
    /// Whether the latest prompt's last message goes on past its whole blocks.
    has_tail: bool,
    /// The tokens of the next prompt's new blocks that are not the user's.
    opening_tokens: u32,
}

impl<'a> History<'a> {
    pub fn new(trace: &'a Trace, system_tokens: u32) -> Self {
        Self {
            trace,
            messages: Vec::new(),
            latest_blocks: BlockList::default(),
            has_tail: false,
            opening_tokens: system_tokens,
        }
    }

    pub fn next_prompt(&mut self, request: &Request) -> Result<TracedPrompt> {
        let Trace { blocks: tree, block_size, .. } = self.trace;
        let seed_of = |index| tree.seeds(request.hashes, index)[0];
        let Request { input_tokens, hashes, own_seed, .. } = *request;
        let layout = BlockLayout::new(input_tokens, *block_size, hashes.len, seed_of, own_seed)?;
        let whole = tree.first_of(hashes, layout.whole_blocks);
        let before = self.messages.clone();
        let shared = tree.shared(self.latest_blocks, whole);
        self.move_on(shared, whole.len, layout.tail.is_some());

        // A message is kept if it has the same blocks as before, and had no tail. The last one never
        // is, so that each request has a question of its own.
        let unchanged = before[..before.len() - usize::from(self.has_tail)].iter();
        let kept = unchanged
            .zip(&self.messages[..self.messages.len() - 1])
            .take_while(|(old, new)| old == new && old.1 <= shared)
            .count();
        let mut start = self.messages[..kept].last().map_or(0, |&(_, end)| end);
        let mut seeds = tree.seeds(whole, start).into_iter();
        let first_question = self.messages.iter().position(|&(role, _)| role == Role::User);
        let mut added = Vec::new();
        for (index, &(role, end)) in self.messages.iter().enumerate().skip(kept) {
            let whole_blocks = seeds.by_ref().take(end - start).map(|seed| (seed, *block_size));
            let tail = if index + 1 == self.messages.len() { layout.tail } else { None };
            added.push(TracedMessage {
                role,
                is_first_question: first_question == Some(index),
                is_answer: false,
                blocks: whole_blocks.chain(tail).collect(),
            });
            start = end;
        }

        self.latest_blocks = whole;
        self.has_tail = layout.tail.is_some();
        self.opening_tokens = request.output_tokens;
        Ok(TracedPrompt { tokens: input_tokens.max(1), kept, added, unfilled: layout.unfilled })
    }

    /// Makes the messages those of a prompt that keeps `shared` blocks and has `length` in all.
    fn move_on(&mut self, shared: usize, length: usize, has_tail: bool) {
        let is_first = self.messages.is_empty();
        self.cut_to(shared);
        // An answer can only follow a question.
        let has_question = self.messages.iter().any(|&(role, _)| role == Role::User);
        if is_first || has_question {
            let role = if is_first { Role::System } else { Role::Assistant };
            let end = shared + self.opening_tokens.div_ceil(self.trace.block_size) as usize;
            if end.min(length) > shared {
                self.messages.push((role, end.min(length)));
            }
        }
        match self.messages.last() {
            Some(&(Role::User, end)) if end == length && !has_tail => return,
            // The user must speak last, and so takes the last block from whoever has it.
            Some(&(_, end)) if end == length && !has_tail => self.cut_to(length - 1),
            _ => {}
        }
        self.messages.push((Role::User, length));
    }

    fn cut_to(&mut self, num_blocks: usize) {
        let whole = self.messages.partition_point(|&(_, end)| end < num_blocks);
        self.messages.truncate(whole + usize::from(num_blocks > 0));
        if let Some((_, end)) = self.messages.last_mut() {
            *end = num_blocks;
        }
    }
}
