//! How many of the requests' tokens could hit a cache that forgets nothing.

use rayon::prelude::*;

use super::sample::Weighted;
use crate::analysis::cache::{ComputedNodes, Held};
use crate::analysis::offline::tokenize;
use crate::base::conversation::Conversation;
use crate::prefix::{BATCH_SIZE, Path, PrefixBuilder, PromptRenderer, Rewrite, TurnTokens};

#[derive(Clone, Copy, Default)]
pub struct Reuse {
    /// The number of requests that the template and the tokenizer took.
    pub requests: usize,
    pub input: u64,
    pub ideal: u64,
    /// What could hit if no answer could.
    pub ideal_of_prompts: u64,
    /// It is the same for two sets of requests only if their prompts are.
    pub digest: u64,
    pub of_template: TemplateLoss,
}

/// The tokens that are lost though each request holds the whole of the one before it.
#[derive(Clone, Copy, Default)]
pub struct TemplateLoss {
    pub tokens: u64,
    pub requests: usize,
    /// The position of the stream and the index of the first request that lost some.
    pub first: Option<(usize, usize)>,
}

impl Reuse {
    /// `stream_at` makes the stream at a position, so that not all need be in memory at once.
    pub fn of(
        streams: &[Weighted],
        stream_at: impl Fn(usize) -> Conversation + Sync,
        renderer: &PromptRenderer,
        block_size: u32,
        mut on_progress: impl FnMut(u64, u64),
    ) -> Self {
        let mut reuse = Self::default();
        let mut builder = PrefixBuilder::default();
        for (number, batch) in streams.chunks(BATCH_SIZE).enumerate() {
            on_progress((number * BATCH_SIZE) as u64, streams.len() as u64);
            let tokenized: Vec<Vec<TurnTokens>> =
                batch.par_iter().map(|own| tokenize(&stream_at(own.position), renderer)).collect();
            for (Weighted { position, .. }, turns) in batch.iter().zip(tokenized) {
                reuse.digest =
                    turns.iter().fold(reuse.digest, |digest, turn| turn.hash_prompt(digest));
                builder.add(&position.to_string(), turns);
            }
        }

        let prefixes = builder.finish(renderer, false);
        let mut computed = ComputedNodes::new(&prefixes);
        for &Weighted { position, weight } in streams {
            let weighted = |tokens: u32| (weight * f64::from(tokens)).round() as u64;
            let paths = prefixes.conversations.get(&position.to_string());
            for (index, path) in paths.into_iter().flatten().enumerate() {
                let input = prefixes.length(path.prompt);
                // The last token of a prompt is always computed.
                let usable =
                    |tokens: u32| tokens.min(input.saturating_sub(1)) / block_size * block_size;
                let reach = computed.reach(path.prompt);
                computed.hold(path.prompt, Held::AsPrompt);
                computed.hold(path.answered, Held::AsAnswer);
                reuse.requests += 1;
                reuse.input += weighted(input);
                reuse.ideal += weighted(usable(reach.tokens));
                reuse.ideal_of_prompts += weighted(usable(reach.prompted));
                reuse.of_template.add(path, input - reach.tokens, (position, index));
            }
        }
        reuse
    }

    pub fn hit_rate(&self) -> f64 {
        self.share(self.ideal)
    }

    pub fn uncached(&self) -> u64 {
        self.input - self.ideal
    }

    pub fn share(&self, tokens: u64) -> f64 {
        tokens as f64 / self.input.max(1) as f64
    }
}

impl TemplateLoss {
    fn add(&mut self, path: &Path, uncached: u32, request: (usize, usize)) {
        let tokens = match path.forfeited {
            Some((Rewrite::Template, tokens)) => tokens,
            Some((Rewrite::DroppedReasoning, _)) => path.resent,
            _ => return,
        };
        if tokens.min(uncached) > 0 {
            self.tokens += u64::from(tokens.min(uncached));
            self.requests += 1;
            self.first.get_or_insert(request);
        }
    }
}
