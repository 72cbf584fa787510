//! Text that is made at the moment that it is needed: a trace's prompts, and isolation tags.

use serde::{Deserialize, Serialize};

use super::isolation::{Isolation, Play, TAG_TOKENS};
use crate::base::blocks::Block;
use crate::base::conversation::{Conversation, Message, Role, Turn};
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

    fn text(&self, blocks: impl IntoIterator<Item = Block>) -> String {
        let mut text = String::new();
        for (block_seed, tokens) in blocks {
            let mut rng = seed::rng(self.seed, "trace", &[block_seed]);
            self.code.append(&mut text, tokens, &self.vocabulary, &mut rng);
        }
        text
    }

    /// `history` holds the previous turn's prompt, and then this one's.
    fn turn_as_conversation(
        &self,
        id: String,
        turn: Turn,
        history: &mut Vec<Message>,
    ) -> Conversation {
        history.truncate(turn.traced_prompt.as_ref().map_or(0, |traced| traced.kept));
        history.extend(turn.prompt);
        if let Some(traced) = &turn.traced_prompt {
            history.extend(traced.added.iter().map(|message| self.message(message)));
        }
        let mut messages = history.clone();
        if let Some(answer) = turn.answer {
            messages.push(answer);
        } else if let Some(tokens) = turn.answer_tokens {
            messages.push(Message::new(Role::Assistant, self.text([(0, tokens)])));
        }
        Conversation::cut(id, messages, &[history.len()])
    }
}

/// Gives a trace its text, so that it can be saved. A traced request may rewrite its history, so
/// each becomes a conversation of its own. They are made one at a time, as their text can be large.
pub fn with_synthetic_text(
    conversation: Conversation,
    synthesizer: Option<&Synthesizer>,
) -> Box<dyn Iterator<Item = Conversation> + '_> {
    let synthesizer = match synthesizer {
        Some(synthesizer) if conversation.is_traced() => synthesizer,
        _ => return Box::new(std::iter::once(conversation)),
    };
    Box::new(conversation.into_streams().flat_map(move |Conversation { id, turns, .. }| {
        let mut history = Vec::new();
        let is_single = turns.len() == 1;
        turns.into_iter().enumerate().map(move |(index, turn)| {
            let own_id = if is_single { id.clone() } else { format!("{id}/{}", index + 1) };
            synthesizer.turn_as_conversation(own_id, turn, &mut history)
        })
    }))
}
