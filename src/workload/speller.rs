//! Giving a trace's recipes their text, at the moment that it is needed.

use serde::{Deserialize, Serialize};

use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::Result;
use crate::base::recipe::Recipe;
use crate::base::seed;
use crate::tokenizer::{Tokenizer, Words};

#[derive(Clone, Serialize, Deserialize)]
pub struct Speller {
    words: Words,
    seed: u64,
}

impl Speller {
    /// None unless the conversations are a trace's.
    pub fn if_needed(
        conversations: &[Conversation],
        tokenizer: Option<&Tokenizer>,
        seed: u64,
    ) -> Result<Option<Self>> {
        if !conversations.iter().any(Conversation::is_traced) {
            return Ok(None);
        }
        let words = tokenizer.map_or_else(|| Words::of(&Tokenizer::builtin()), Words::of)?;
        Ok(Some(Self { words, seed }))
    }

    pub fn question(&self, recipe: &Recipe) -> Message {
        Message::new(Role::User, self.text(recipe.stretches()))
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
pub fn spelled_out(
    conversation: Conversation,
    speller: Option<&Speller>,
) -> Box<dyn Iterator<Item = Conversation> + '_> {
    let Some(speller) = speller.filter(|_| conversation.is_traced()) else {
        return Box::new([conversation].into_iter());
    };
    let (id, is_single) = (conversation.id, conversation.turns.len() == 1);
    let alone =
        move |(Turn { mut prompt, answer, recipe, answer_tokens, .. }, number): (Turn, usize)| {
            prompt.extend(recipe.map(|recipe| speller.question(&recipe)));
            let placeholder =
                |tokens| Message::new(Role::Assistant, speller.text([(0, tokens)].into_iter()));
            prompt.extend(answer.or(answer_tokens.map(placeholder)));
            Conversation::from_messages(
                if is_single { id.clone() } else { format!("{id}/{number}") },
                prompt,
            )
        };
    Box::new(conversation.turns.into_iter().zip(1..).map(alone))
}
