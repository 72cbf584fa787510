//! What was sent and answered in each conversation, read back from the folder one at a time.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::dialect::Answer;
use crate::records::{Record, SavedAnswer, SavedConversation, Unaudited};
use crate::transport::Secrets;

/// One pass through one conversation.
pub struct Transcript {
    /// The id in its records. After the first pass over the input, that has the pass's number in it.
    pub id: String,
    pub conversation: Conversation,
    /// These are the conversation's first turns, in order.
    pub answered: Vec<AnsweredTurn>,
    /// The turn after the answered ones was sent, in vain.
    pub has_unanswered_turn: bool,
    /// That turn was given up for good, and the conversation with it.
    pub has_failed: bool,
}

pub struct AnsweredTurn {
    /// This is its position among the run's records.
    pub record: usize,
    pub answer: Answer,
}

/// Where the lines of one transcript are.
pub struct TranscriptIndex {
    conversation_offset: u64,
    /// Each attempt has its position among the records, and its offset in the answers' file.
    attempts: Vec<(usize, u64)>,
}

/// These read no more of a line than the index needs.
#[derive(Deserialize)]
struct ConversationKey {
    position: usize,
}

#[derive(Deserialize)]
struct AnswerKey {
    index: usize,
    position: usize,
}

/// Finds the transcripts of the first `num_records` attempts, in the workload's order. If a full disk
/// has refused some text, they cover only the attempts before it.
pub fn index(unaudited: &Unaudited, num_records: usize) -> Result<Vec<TranscriptIndex>> {
    let mut conversation_offsets = HashMap::new();
    let mut lines = unaudited.conversations.lines_from(0);
    loop {
        let offset = lines.offset();
        let Some(key) = lines.read::<ConversationKey>()? else { break };
        conversation_offsets.insert(key.position, offset);
    }

    let mut transcripts = BTreeMap::new();
    let mut lines = unaudited.answers.lines_from(0);
    for record in 0..num_records {
        let offset = lines.offset();
        let Some(key) = lines.read::<AnswerKey>()? else { break };
        let Some(&conversation_offset) = conversation_offsets.get(&key.position) else { break };
        let empty = TranscriptIndex { conversation_offset, attempts: Vec::new() };
        transcripts.entry(key.index).or_insert(empty).attempts.push((record, offset));
    }
    Ok(transcripts.into_values().collect())
}

impl TranscriptIndex {
    pub fn num_attempts(&self) -> usize {
        self.attempts.len()
    }

    pub fn read(
        &self,
        unaudited: &Unaudited,
        records: &[Record],
        secrets: &Secrets,
    ) -> Result<Transcript> {
        let saved: SavedConversation = unaudited.conversations.line_at(self.conversation_offset)?;
        let (first_record, _) = self.attempts[0];
        let mut transcript = Transcript {
            id: records[first_record].conversation_id.clone(),
            conversation: saved.into_conversation(),
            answered: Vec::new(),
            has_unanswered_turn: false,
            has_failed: false,
        };
        for &(position, offset) in &self.attempts {
            let record = &records[position];
            let turn = transcript.answered.len() + 1;
            let is_in_place = record.conversation_id == transcript.id
                && record.turn as usize == turn
                && turn <= transcript.conversation.turns.len();
            if !is_in_place {
                return Err(mismatch());
            }
            let mut saved: SavedAnswer = unaudited.answers.line_at(offset)?;
            saved.reveal(secrets);
            transcript.has_unanswered_turn = !record.is_ok();
            if record.is_ok() {
                transcript.answered.push(AnsweredTurn { record: position, answer: saved.answer });
            } else {
                transcript.has_failed = saved.ends_conversation;
            }
        }
        Ok(transcript)
    }
}

fn mismatch() -> Error {
    Error::input("the saved answers do not match the records, so the audit cannot be made")
        .hint("remove `unaudited` from the run folder to report without the audit")
}
