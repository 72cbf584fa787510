//! What the server answered in each conversation.

use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::dialect::Answer;
use crate::records::{Record, TokenSource};
use crate::server::Secrets;
use crate::worker::Attempt;

/// In the workload's order.
pub struct Transcript(pub(super) Vec<Thread>);

#[derive(Clone, Default)]
pub(super) struct Thread {
    /// One for each answered turn.
    pub heard: Vec<Heard>,
    pub failed: bool,
}

#[derive(Clone)]
pub(super) struct Heard {
    /// Its place among the run's records.
    pub record: usize,
    pub answer: Answer,
    /// The tokenizer's count of the content, once the load is over.
    pub content_tokens: Option<u32>,
}

impl Transcript {
    pub(super) fn new(num_conversations: usize) -> Self {
        Self(vec![Thread::default(); num_conversations])
    }

    /// Keeps the answer, and hands back the record, which is to be the run's `place`-th.
    pub(super) fn add(&mut self, place: usize, attempt: Attempt) -> Record {
        let thread = &mut self.0[attempt.conversation];
        if attempt.record.is_ok() {
            thread.heard.push(Heard {
                record: place,
                answer: attempt.answer,
                content_tokens: None,
            });
        } else {
            thread.failed = attempt.ends_conversation;
        }
        attempt.record
    }

    pub(super) fn answers(&self, index: usize) -> impl Iterator<Item = &Answer> {
        self.0[index].heard.iter().map(|heard| &heard.answer)
    }

    pub(super) fn turns_left(&self, index: usize, conversation: &Conversation) -> u64 {
        let thread = &self.0[index];
        if thread.failed { 0 } else { (conversation.turns.len() - thread.heard.len()) as u64 }
    }

    /// The conversations with the server's answers in them, each cut after its last answer.
    pub fn into_conversations(
        self,
        originals: Vec<Conversation>,
        records: &[Record],
        secrets: &Secrets,
    ) -> Vec<Conversation> {
        let answered = |(turn, heard): (Turn, Heard)| {
            if turn.recorded_tool_call().is_some() {
                return turn;
            }
            let generated_tokens = heard.length_to_reproduce(&records[heard.record]);
            let mut content = heard.answer.content;
            secrets.scrub_answer(&mut content);
            Turn { answer: Some(Message::new(Role::Assistant, content)), generated_tokens, ..turn }
        };
        let threads =
            originals.into_iter().zip(self.0).filter(|(_, thread)| !thread.heard.is_empty());
        threads
            .map(|(original, thread)| Conversation {
                turns: original.turns.into_iter().zip(thread.heard).map(answered).collect(),
                ..original
            })
            .collect()
    }
}

impl Heard {
    /// The server's token count, if asking for the text's own length would give another answer.
    /// A model does not always spell its text in the tokens that its tokenizer would.
    fn length_to_reproduce(&self, record: &Record) -> Option<u32> {
        let generated = record
            .output_num_tokens
            .filter(|_| record.token_source == Some(TokenSource::Server))?;
        let ended_by_itself = record.finish_reason.as_deref() == Some("stop");
        // An answer that ends by itself spends a token on the unseen end marker.
        let is_faithful =
            |counted| counted == generated || (ended_by_itself && counted + 1 == generated);
        (!self.content_tokens.is_some_and(is_faithful)).then_some(generated)
    }
}
