//! Text that is made at the moment that it is needed: a trace's prompts, and isolation tags.

use serde::{Deserialize, Serialize};

use super::isolation::{Isolation, IsolationScope, TAG_TOKENS};
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::Result;
use crate::base::seed;
use crate::base::traced_prompt::TracedPrompt;
use crate::model::{Tokenizer, Vocabulary};

#[derive(Clone, Serialize, Deserialize)]
pub struct Synthesizer {
    words: Vocabulary,
    seed: u64,
    pub isolation: Isolation,
}

impl Synthesizer {
    /// None unless the conversations are a trace's, or are to be isolated.
    pub fn if_needed(
        conversations: &[Conversation],
        tokenizer: Option<&Tokenizer>,
        seed: u64,
        isolation: Isolation,
    ) -> Result<Option<Self>> {
        if isolation.scope == IsolationScope::None
            && !conversations.iter().any(Conversation::is_traced)
        {
            return Ok(None);
        }
        let words = Vocabulary::of_any(tokenizer)?;
        Ok(Some(Self { words, seed, isolation }))
    }

    /// What this request's prompt is to start with.
    pub fn tag(&self, conversation_id: &str, turn: u32) -> Option<String> {
        let mut rng = seed::rng(0, "isolation", &self.isolation.keys(conversation_id, turn)?);
        let words =
            (0..TAG_TOKENS).flat_map(|_| [self.words.random(&mut rng), self.words.separator()]);
        Some(words.collect())
    }

    pub fn question(&self, traced_prompt: &TracedPrompt) -> Message {
        Message::new(Role::User, self.text(traced_prompt.stretches()))
    }

    fn text(&self, stretches: impl Iterator<Item = (u64, u32)>) -> String {
        let mut text = String::new();
        for (stretch, tokens) in stretches {
            let mut rng = seed::rng(self.seed, "trace", &[stretch]);
            (0..tokens).for_each(|_| self.words.append(&mut text, self.words.random(&mut rng)));
        }
        text
    }
}

/// For saving. A traced request has no history, so each becomes a conversation of its own.
pub fn with_synthetic_text(
    conversation: Conversation,
    synthesizer: Option<&Synthesizer>,
) -> Box<dyn Iterator<Item = Conversation> + '_> {
    let Some(synthesizer) = synthesizer.filter(|_| conversation.is_traced()) else {
        return Box::new([conversation].into_iter());
    };
    let (id, is_single) = (conversation.id, conversation.turns.len() == 1);
    let alone = move |(Turn { mut prompt, answer, traced_prompt, answer_tokens, .. }, number): (
        Turn,
        usize,
    )| {
        prompt.extend(traced_prompt.map(|traced_prompt| synthesizer.question(&traced_prompt)));
        let placeholder =
            |tokens| Message::new(Role::Assistant, synthesizer.text([(0, tokens)].into_iter()));
        prompt.extend(answer.or(answer_tokens.map(placeholder)));
        Conversation::from_messages(
            if is_single { id.clone() } else { format!("{id}/{number}") },
            prompt,
        )
    };
    Box::new(conversation.turns.into_iter().zip(1..).map(alone))
}
