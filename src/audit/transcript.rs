//! What was sent and answered in each conversation, read back from the folder one at a time.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::dialect::Answer;
use crate::records::{Facts, Fields, RecordTable, Row, SavedAnswer, SavedConversation, Unaudited};
use crate::transport::Secrets;
use crate::workload::Play;

/// One pass through a conversation and its sub-agents.
pub struct TreeTranscript {
    /// The streams in it have given their turns to their transcripts.
    pub tree: Conversation,
    /// There is one for each stream, whether it sent anything or not.
    pub streams: Vec<Transcript>,
}

/// One pass through one stream.
pub struct Transcript {
    /// The id in its records. After the first pass over the input, that has the pass's number in it.
    pub id: String,
    pub play: Play,
    pub conversation: Conversation,
    /// These are the stream's first turns, in order. One that lies before an entry may have no answer.
    pub answered: Vec<Option<AnsweredTurn>>,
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

/// Where the lines of one `TreeTranscript` are.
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
        records: &RecordTable,
        secrets: &Secrets,
    ) -> Result<TreeTranscript> {
        let saved: SavedConversation = unaudited.conversations.line_at(self.conversation_offset)?;
        let mut tree = saved.into_conversation();
        let mut streams = Vec::new();
        for &(position, offset) in &self.attempts {
            let record = records.row(position);
            let mut saved: SavedAnswer = unaudited.answers.line_at(offset)?;
            saved.reveal(secrets);
            if streams.is_empty() {
                let play = play_of(&tree, saved.stream, record).ok_or_else(mismatch)?;
                streams = take_streams(&mut tree, &play);
            }
            let stream = streams.get_mut(saved.stream).ok_or_else(mismatch)?;
            if unaudited.setup.has_entries {
                stream.skip_to(record);
            }
            stream.add(position, record, saved)?;
        }
        Ok(TreeTranscript { tree, streams })
    }
}

/// A record's id is that of its stream in the input, with the number of any later pass after it.
fn play_of(tree: &Conversation, stream: usize, record: Row) -> Option<Play> {
    let suffix = record.conversation_id().strip_prefix(&tree.streams().nth(stream)?.id)?;
    Some(Play { root_id: tree.id.clone(), pass_suffix: suffix.to_owned() })
}

/// Makes a transcript without answers for each stream.
fn take_streams(tree: &mut Conversation, play: &Play) -> Vec<Transcript> {
    let mut streams = Vec::new();
    for number in 0..tree.num_streams() {
        let stream = tree.stream_mut(number);
        streams.push(Transcript {
            id: format!("{}{}", stream.id, play.pass_suffix),
            play: play.clone(),
            conversation: Conversation {
                id: stream.id.clone(),
                turns: std::mem::take(&mut stream.turns),
                fields: std::mem::take(&mut stream.fields),
                ..Conversation::default()
            },
            answered: Vec::new(),
            has_unanswered_turn: false,
            has_failed: false,
        });
    }
    streams
}

impl Transcript {
    /// Marks the turns that lie before an entry: those that were passed over, and those of the warm-up.
    fn skip_to(&mut self, record: Row) {
        let turns = &mut self.conversation.turns;
        let index = (record.turn() as usize).clamp(1, turns.len()) - 1;
        while self.answered.len() < index {
            turns[self.answered.len()].is_before_entry = true;
            self.answered.push(None);
            self.has_failed = false;
        }
        turns[index].is_before_entry = !record.is_measured();
    }

    /// Adds the attempt whose record is at this position.
    fn add(&mut self, position: usize, record: Row, saved: SavedAnswer) -> Result<()> {
        let turn = self.answered.len() + 1;
        let is_in_place = record.conversation_id() == self.id
            && record.turn() as usize == turn
            && turn <= self.conversation.turns.len();
        if !is_in_place {
            return Err(mismatch());
        }
        self.has_unanswered_turn = !record.is_ok();
        if record.is_ok() {
            self.answered.push(Some(AnsweredTurn { record: position, answer: saved.answer }));
        } else {
            self.has_failed = saved.ends_conversation;
        }
        Ok(())
    }
}

fn mismatch() -> Error {
    Error::input("the saved answers do not match the records, so the audit cannot be made")
        .hint("remove `unaudited` from the run folder to report without the audit")
}
