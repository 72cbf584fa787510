//! Test prompts that show what the server's cache holds.

use super::admin::AdminClient;
use super::info::ServerInfo;
use crate::base::conversation::{Message, Role};
use crate::base::error::Result;
use crate::base::seed::{self, unique_number};
use crate::dialect::{Lengths, Usage};
use crate::model::Vocabulary;

/// A canary is longer than two of LMCache's chunks.
const MIN_TOKENS: u64 = 600;
/// A canary is several of the cache's blocks long, since only whole blocks are cached.
const MIN_BLOCKS: u64 = 3;

/// A prompt of random words, which no cache holds.
pub fn unseen_prompt(vocabulary: &Vocabulary, tokens: u32) -> Message {
    let mut rng = seed::rng(unique_number(), "unseen", &[]);
    let mut text = String::new();
    for _ in 0..tokens {
        vocabulary.append(&mut text, vocabulary.random(&mut rng));
    }
    Message::new(Role::User, text)
}

/// A prompt that is put in the cache, in order to ask later whether it is still there.
pub struct Canary {
    prompt: Message,
    /// The answer lengths that the run's requests carry.
    run_lengths: Lengths,
}

impl Canary {
    /// Sends a new prompt twice. Returns None if the server reports no hit the second time.
    pub fn plant(
        admin: &AdminClient,
        vocabulary: &Vocabulary,
        server: &ServerInfo,
        run_lengths: Lengths,
    ) -> Result<Option<Self>> {
        let block_size = u64::from(server.cache.block_size.unwrap_or(0));
        let tokens = server.fit_to_context(MIN_TOKENS.max(MIN_BLOCKS * block_size));
        let canary = Self { prompt: unseen_prompt(vocabulary, tokens), run_lengths };
        canary.send(admin)?;
        if canary.is_cached(admin)? { Ok(Some(canary)) } else { Ok(None) }
    }

    pub fn send(&self, admin: &AdminClient) -> Result<Usage> {
        admin
            .send_prompt(&self.prompt, self.run_lengths)
            .map_err(|error| error.at("a test of the cache failed"))
    }

    /// Whether over a quarter of the prompt is cached, which is more than a chat template's
    /// opening. Asking puts the prompt back in the cache.
    pub fn is_cached(&self, admin: &AdminClient) -> Result<bool> {
        let usage = self.send(admin)?;
        Ok(usage.cached.unwrap_or(0) > usage.input.unwrap_or(0) / 4)
    }
}
