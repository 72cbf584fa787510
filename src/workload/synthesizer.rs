//! Text that is made at the moment that it is needed: a trace's prompts, and isolation tags.

use serde::{Deserialize, Serialize};

use super::isolation::{Isolation, Play, TAG_TOKENS};
use crate::base::blocks::Block;
use crate::base::conversation::{Conversation, Message};
use crate::base::error::Result;
use crate::base::seed;
use crate::base::traced_prompt::TracedMessage;
use crate::model::{CodeWriter, Tokenizer, Vocabulary};

#[derive(Clone, Serialize, Deserialize)]
pub struct Synthesizer {
    vocabulary: Vocabulary,
    #[serde(default)]
    code: CodeWriter,
    seed: u64,
    pub isolation: Isolation,
}

impl Synthesizer {
    /// One is needed only for a trace, or for conversations that are to be isolated.
    pub fn if_needed(
        conversations: &[Conversation],
        tokenizer: Option<&Tokenizer>,
        seed: u64,
        isolation: Isolation,
    ) -> Result<Option<Self>> {
        let has_trace = conversations.iter().any(Conversation::is_traced);
        if !isolation.tags(true) && !isolation.marks_plays && !has_trace {
            return Ok(None);
        }
        let vocabulary = Vocabulary::new_or_builtin(tokenizer)?;
        let code = match tokenizer {
            Some(tokenizer) if has_trace => CodeWriter::new(tokenizer, &vocabulary),
            // Only common words are one token in a tokenizer that is not known.
            _ => CodeWriter::default(),
        };
        Ok(Some(Self { vocabulary, code, seed, isolation }))
    }

    /// The words that this request's prompt is to start with, if prompts are isolated.
    pub fn tag(&self, play: &Play, stream_id: &str, turn: u32) -> Option<String> {
        Some(self.random_words("isolation", &self.isolation.keys(play, stream_id, turn)?))
    }

    /// The words that open the user's first message in each stream of this play, if plays are marked.
    pub fn mark(&self, play: &Play) -> Option<String> {
        if !self.isolation.marks_plays {
            return None;
        }
        Some(self.random_words("play", &[self.isolation.salt, play.key()]))
    }

    fn random_words(&self, purpose: &str, keys: &[u64]) -> String {
        let mut rng = seed::rng(0, purpose, keys);
        let mut tag = String::new();
        for _ in 0..TAG_TOKENS {
            tag += self.vocabulary.random(&mut rng);
            tag += self.vocabulary.separator();
        }
        tag
    }

    pub fn message(&self, traced: &TracedMessage) -> Message {
        Message::new(traced.role, self.text(traced.blocks.iter()))
    }

    pub(super) fn text(&self, blocks: impl IntoIterator<Item = Block>) -> String {
        let mut text = String::new();
        for (block_seed, tokens) in blocks {
            let mut rng = seed::rng(self.seed, "trace", &[block_seed]);
            self.code.append(&mut text, tokens, &self.vocabulary, &mut rng);
        }
        text
    }
}
