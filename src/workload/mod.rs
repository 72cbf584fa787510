//! The conversations of a run, cut to size and made ready to send.

mod lengths;
mod script;

pub use lengths::{LengthRule, Limit};
pub use script::Script;

use crate::base::conversation::{Conversation, Message};
use crate::base::error::Result;
use crate::dialect::Speaker;
use crate::tokenizer::{Counts, Tokenizer};

pub struct Workload {
    pub conversations: Vec<Conversation>,
    lengths: LengthRule,
}

impl Workload {
    /// `max_messages` counts questions and answers together.
    pub fn new(
        mut conversations: Vec<Conversation>,
        max_messages: Option<usize>,
        lengths: LengthRule,
    ) -> Self {
        if let Some(messages) = max_messages {
            conversations
                .iter_mut()
                .for_each(|conversation| conversation.turns.truncate(messages.div_ceil(2)));
        }
        Self { conversations, lengths }
    }

    pub fn num_turns(&self) -> u64 {
        self.conversations.iter().map(|conversation| conversation.turns.len() as u64).sum()
    }

    /// Tokenizes the recorded answers, if their lengths are to be asked for. The rest of the text
    /// can wait until the load is over.
    pub fn measure_answers(
        &mut self,
        tokenizer: &Tokenizer,
        mut on_progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        if !self.lengths.needs_recorded() {
            return Ok(());
        }
        let turns = self.conversations.iter_mut().flat_map(|conversation| &mut conversation.turns);
        let answers: Vec<&mut Message> = turns
            .filter_map(|turn| turn.answer.as_mut())
            .filter(|answer| answer.tokens.is_none())
            .collect();
        let texts: Vec<_> = answers.iter().map(|answer| answer.generated_text()).collect();
        let counts = Counts::of(&texts, tokenizer, |done, total| {
            on_progress(done, total);
            true
        });
        for answer in answers {
            let text = answer.generated_text();
            answer.tokens = Some(counts.get(&text).map_or_else(|| tokenizer.count(&text), Ok)?);
        }
        Ok(())
    }

    pub fn script(&self, index: usize, speaker: &Speaker) -> Script {
        Script::new(index, &self.conversations[index], &self.lengths, speaker)
    }
}
