//! What flags ask to be changed in each conversation, or left out.

use super::notes::{self, Notes};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::Result;
use crate::model::Tokenizer;

#[derive(Clone, Default)]
pub struct Filter<'a> {
    /// Takes the place of a conversation's own.
    pub system_prompt: Option<String>,
    /// Questions and answers together.
    pub min_messages: Option<usize>,
    pub max_messages: Option<usize>,
    /// Of any one message, in characters.
    pub min_content_len: Option<usize>,
    pub max_content_len: Option<usize>,
    /// Of a request's messages, in tokens; in characters without a tokenizer.
    pub min_prompt_len: Option<usize>,
    pub max_prompt_len: Option<usize>,
    pub tokenizer: Option<&'a Tokenizer>,
}

impl Filter<'_> {
    /// Returns whether the conversation is kept. It has at least one turn.
    pub(super) fn apply(&self, conversation: &mut Conversation, notes: &mut Notes) -> Result<bool> {
        if let Some(text) = &self.system_prompt {
            set_system_prompt(conversation, text);
        }
        if let Some(messages) = self.max_messages {
            conversation.turns.truncate(messages.div_ceil(2));
        }
        let is_answered = conversation.turns.last().is_some_and(|turn| turn.answer.is_some());
        let refusal =
            if Some(2 * conversation.turns.len() - usize::from(!is_answered)) < self.min_messages {
                notes::FEW_TURNS
            } else if !self.contents_fit(conversation) {
                notes::CONTENT_LENGTH
            } else if !self.fit_prompts(conversation, notes)? {
                notes::PROMPT_LENGTH
            } else {
                return Ok(true);
            };
        notes.add(refusal);
        Ok(false)
    }

    fn contents_fit(&self, conversation: &Conversation) -> bool {
        let Some(allowed) = range(self.min_content_len, self.max_content_len) else { return true };
        conversation
            .messages()
            .all(|message| allowed.contains(&message.generated_text().chars().count()))
    }

    /// The first request must be in range. The conversation is cut before one that grows past it.
    fn fit_prompts(&self, conversation: &mut Conversation, notes: &mut Notes) -> Result<bool> {
        let Some(allowed) = range(self.min_prompt_len, self.max_prompt_len) else {
            return Ok(true);
        };
        let length_of = |message: &Message| match (message.tokens, self.tokenizer) {
            (Some(tokens), _) => Ok(tokens as usize),
            (None, Some(tokenizer)) => {
                tokenizer.count(&message.generated_text()).map(|tokens| tokens as usize)
            }
            (None, None) => Ok(message.generated_text().chars().count()),
        };
        let (mut history, mut kept) = (0, 0);
        for turn in &conversation.turns {
            let added = turn.prompt.iter().map(length_of).sum::<Result<usize>>()?;
            history = added
                + turn
                    .traced_prompt
                    .as_ref()
                    .map_or(history, |traced_prompt| traced_prompt.tokens as usize);
            if history > *allowed.end() || (kept == 0 && history < *allowed.start()) {
                break;
            }
            kept += 1;
            if self.max_prompt_len.is_none() {
                return Ok(true);
            }
            history += turn.answer.as_ref().map_or(Ok(0), length_of)?;
        }
        if (1..conversation.turns.len()).contains(&kept) {
            notes.add(notes::CUT_AT_LENGTH);
        }
        conversation.turns.truncate(kept);
        Ok(kept > 0)
    }
}

fn range(min: Option<usize>, max: Option<usize>) -> Option<std::ops::RangeInclusive<usize>> {
    min.or(max).map(|_| min.unwrap_or(0)..=max.unwrap_or(usize::MAX))
}

fn set_system_prompt(conversation: &mut Conversation, text: &str) {
    let openings = conversation
        .turns
        .iter_mut()
        .enumerate()
        .filter(|(index, turn)| *index == 0 || turn.traced_prompt.is_some());
    for (_, turn) in openings {
        let own = turn.prompt.iter().take_while(|message| message.is_instruction()).count();
        turn.prompt.splice(..own, [Message::new(Role::System, text)]);
    }
}
