//! The conversations of a run, cut to size and made ready to send.

mod images;
mod isolation;
mod lengths;
mod script;
mod synthesizer;

pub use images::{image_tokens, patches};
pub use isolation::{Isolation, IsolationScope, TAG_TOKENS, tag_message, tag_tools};
pub use lengths::{LengthRule, Limit};
pub use script::Script;
pub use synthesizer::{Synthesizer, with_synthetic_text};

use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::error::{Error, Result};
use crate::base::shard::{InputShare, Shard};
use crate::dialect::{Answer, Codec};
use crate::model::{Counts, Tokenizer};

/// Stands for an answer that the dataset lacks.
pub const PLACEHOLDER: &str = "Understood.";
/// About right for English, in the absence of a tokenizer.
pub const CHARACTERS_PER_TOKEN: usize = 4;

/// Whose answers go into the history.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, clap::ValueEnum, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
pub enum History {
    Live,
    Dataset,
}

pub struct Workload {
    /// A shard holds its own alone: those of the first pass, or a whole lap if the input repeats.
    pub conversations: Vec<Conversation>,
    pub share: InputShare,
    pub synthesizer: Option<Synthesizer>,
    lengths: LengthRule,
    /// Only where the history is the dataset's.
    placeholder: Option<Message>,
}

/// `pass` counts from 0.
pub fn repeated_id(id: &str, pass: usize) -> String {
    if pass == 0 { id.to_owned() } else { format!("{id}@{}", pass + 1) }
}

impl Workload {
    pub fn new(
        conversations: Vec<Conversation>,
        synthesizer: Option<Synthesizer>,
        lengths: LengthRule,
        history: History,
    ) -> Self {
        let placeholder =
            (history == History::Dataset).then(|| Message::new(Role::Assistant, PLACEHOLDER));
        Self {
            share: InputShare::whole(conversations.len()),
            conversations,
            synthesizer,
            lengths,
            placeholder,
        }
    }

    pub fn keep_share(&mut self, shard: Shard, repeats: bool) {
        self.share.shard = shard;
        let mut input = std::mem::take(&mut self.conversations);
        let kept = if repeats { self.share.lap() } else { self.share.first_pass() };
        let take = |own| std::mem::take(&mut input[self.share.place_in_input(own)]);
        self.conversations = (0..kept).map(take).collect();
    }

    pub fn first_pass(&self) -> &[Conversation] {
        &self.conversations[..self.share.first_pass()]
    }

    /// Places past the end are those of later passes over the input.
    pub fn conversation(&self, index: usize) -> &Conversation {
        &self.conversations[index % self.conversations.len()]
    }

    pub fn isolation(&self) -> IsolationScope {
        self.synthesizer
            .as_ref()
            .map_or(IsolationScope::None, |synthesizer| synthesizer.isolation.scope)
    }

    pub fn num_turns(&self) -> u64 {
        self.first_pass().iter().map(|conversation| conversation.turns.len() as u64).sum()
    }

    /// What goes into the history after this turn, unless the server's answer does.
    pub fn fixed_answer<'a>(&'a self, turn: &'a Turn) -> Option<&'a Message> {
        match &self.placeholder {
            Some(placeholder) => turn.answer.as_ref().or(Some(placeholder)),
            None => turn.recorded_tool_call(),
        }
    }

    /// Finds the lengths of the recorded answers, if they are to be asked for. The rest of the
    /// text can wait until the load is over.
    pub fn measure_answers(
        &mut self,
        tokenizer: Option<&Tokenizer>,
        mut on_progress: impl FnMut(u64, u64),
    ) -> Result<()> {
        if !self.lengths.needs_recorded() {
            return Ok(());
        }
        let turns = self.conversations.iter_mut().flat_map(|conversation| &mut conversation.turns);
        let unmeasured: Vec<&mut Turn> =
            turns.filter(|turn| turn.answer_tokens.is_none()).collect();
        let texts: Vec<_> = unmeasured.iter().filter_map(|turn| turn.answer_text()).collect();
        let counts = tokenizer.map(|tokenizer| {
            let go_on = |done, total| {
                on_progress(done, total);
                true
            };
            (tokenizer, Counts::of(&texts, |text| tokenizer.count(text).ok(), go_on))
        });
        for turn in unmeasured {
            let Some(text) = turn.answer_text() else { continue };
            turn.answer_tokens = Some(match &counts {
                Some((tokenizer, counts)) => {
                    counts.get(&text).map_or_else(|| tokenizer.count(&text), Ok)?
                }
                None => text.chars().count().div_ceil(CHARACTERS_PER_TOKEN) as u32,
            });
        }
        Ok(())
    }

    pub fn script(&self, index: usize, codec: &Codec) -> Script {
        Script::new(index, self, codec)
    }

    /// Makes each conversation's last request, so that a chat template objects now and not mid-run.
    pub fn check_renders(&self, codec: &Codec) -> Result<()> {
        let answer = Answer { content: PLACEHOLDER.into(), ..Answer::default() };
        // Traced requests all have one shape, so the first stands for the rest.
        let conversations = self.conversations.iter().enumerate();
        for (index, conversation) in
            conversations.filter(|(index, conversation)| *index == 0 || !conversation.is_traced())
        {
            let mut script = self.script(index, codec);
            (1..conversation.turns.len()).for_each(|_| script.advance(&answer, codec));
            script.synthesize(self.synthesizer.as_ref(), codec);
            codec.body(&script.ask()).map_err(|why| {
                Error::usage(format!(
                    "the chat template refuses conversation {}: {why}",
                    conversation.id
                ))
                .hint("mend that conversation, or use --no-chat-template")
            })?;
        }
        Ok(())
    }
}
