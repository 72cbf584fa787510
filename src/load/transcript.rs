//! What the server answered in each conversation.

use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::dialect::Answer;
use crate::load::worker::Attempt;
use crate::records::{Record, TokenSource};
use crate::transport::Secrets;
use crate::workload::{Workload, repeated_id, with_synthetic_text};

/// In the workload's order, and on through any later passes over it.
pub struct Transcript(pub(super) Vec<Thread>);

#[derive(Clone, Default)]
pub(super) struct Thread {
    /// One for each answered turn.
    pub heard: Vec<Heard>,
    pub failed: bool,
    /// Whether the turn after those has been sent, in vain.
    pub has_unanswered: bool,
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
        self.0.resize_with(self.0.len().max(attempt.conversation + 1), Thread::default);
        let thread = &mut self.0[attempt.conversation];
        thread.has_unanswered = !attempt.record.is_ok();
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

    /// Each thread with its conversation, and the id that it ran under.
    pub(super) fn threads<'a>(
        &'a self,
        workload: &'a Workload,
    ) -> impl Iterator<Item = (String, &'a Conversation, &'a Thread)> {
        self.0.iter().enumerate().map(|(index, thread)| {
            let conversation = workload.conversation(index);
            (repeated_id(&conversation.id, workload.share.pass(index)), conversation, thread)
        })
    }

    /// The conversations with the server's answers in them, each cut after its last answer.
    pub fn conversations<'a>(
        &'a self,
        workload: &'a Workload,
        records: &'a [Record],
        secrets: &'a Secrets,
    ) -> impl Iterator<Item = Conversation> {
        let answered = move |(turn, heard): (&Turn, &Heard)| {
            if turn.recorded_tool_call().is_some() {
                return turn.clone();
            }
            let generated_tokens = heard.length_to_reproduce(&records[heard.record]);
            let [mut content, mut reasoning] =
                [&heard.answer.content, &heard.answer.reasoning].map(String::clone);
            [&mut content, &mut reasoning].into_iter().for_each(|text| secrets.scrub_answer(text));
            let reasoning_content = Some(reasoning).filter(|text| !text.is_empty());
            Turn {
                answer: Some(Message {
                    reasoning_content,
                    ..Message::new(Role::Assistant, content)
                }),
                generated_tokens,
                ..turn.clone()
            }
        };
        let threads = self.threads(workload).filter(|(_, _, thread)| !thread.heard.is_empty());
        threads.flat_map(move |(id, original, thread)| {
            let turns = original.turns.iter().zip(&thread.heard).map(answered).collect();
            with_synthetic_text(
                Conversation { id, turns, fields: original.fields.clone() },
                workload.synthesizer.as_ref(),
            )
        })
    }
}

impl Heard {
    /// The server's token count, if asking for the text's own length would give another answer.
    /// A model does not always spell its text in the tokens that its tokenizer would.
    fn length_to_reproduce(&self, record: &Record) -> Option<u32> {
        let generated = record
            .output_num_tokens
            .filter(|_| record.token_source == Some(TokenSource::Server))?;
        // The count of several choices together is not the length of any one.
        let generated = Some(generated).filter(|_| self.answer.other.is_empty())?;
        let ended_by_itself = record.finish_reason.as_deref() == Some("stop");
        // An answer that ends by itself spends a token on the unseen end marker.
        let is_faithful =
            |counted| counted == generated || (ended_by_itself && counted + 1 == generated);
        (!self.content_tokens.is_some_and(is_faithful)).then_some(generated)
    }
}
