//! What was sent and answered in each conversation, read back from the folder one at a time.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::dialect::Answer;
use crate::records::{
    Facts, Fields, LineLog, Record, RecordTable, Row, SavedAnswer, SavedConversation, Unaudited,
};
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
    /// This is the position of its record among the run's.
    pub position: usize,
    pub record: Record,
    pub answer: Answer,
}

/// Where the lines of one `TreeTranscript` are.
pub struct TranscriptIndex {
    conversation_line: Range<u64>,
    /// Each attempt has its position among the records, and its line in the answers' file.
    attempts: Vec<(usize, Range<u64>)>,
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
    let (conversations, answers) = rayon::join(
        || keys_of::<ConversationKey>(&unaudited.conversations, usize::MAX),
        || keys_of::<AnswerKey>(&unaudited.answers, num_records),
    );
    let conversation_lines: HashMap<usize, Range<u64>> =
        conversations?.into_iter().map(|(key, line)| (key.position, line)).collect();

    let mut transcripts = BTreeMap::new();
    for (record, (key, line)) in answers?.into_iter().enumerate() {
        let Some(conversation_line) = conversation_lines.get(&key.position).cloned() else { break };
        let empty = TranscriptIndex { conversation_line, attempts: Vec::new() };
        transcripts.entry(key.index).or_insert(empty).attempts.push((record, line));
    }
    let mut transcripts: Vec<TranscriptIndex> = transcripts.into_values().collect();
    for transcript in &mut transcripts {
        transcript.attempts.shrink_to_fit();
    }
    Ok(transcripts)
}

/// The keys of at most so many lines, each with the bytes that its line takes.
fn keys_of<K: DeserializeOwned>(log: &LineLog, most: usize) -> Result<Vec<(K, Range<u64>)>> {
    let mut keys = Vec::new();
    let mut lines = log.lines_from(0);
    while keys.len() < most {
        let start = lines.offset();
        let Some(key) = lines.read()? else { break };
        keys.push((key, start..lines.offset()));
    }
    Ok(keys)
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
        let saved: SavedConversation = unaudited.conversations.line_in(&self.conversation_line)?;
        let mut tree = saved.into_conversation();
        let mut streams = Vec::new();
        for (position, line) in &self.attempts {
            let record = records.row(*position);
            let mut saved: SavedAnswer = unaudited.answers.line_in(line)?;
            saved.reveal(secrets);
            if streams.is_empty() {
                let play = play_of(&tree, saved.stream, record).ok_or_else(mismatch)?;
                streams = take_streams(&mut tree, &play);
            }
            let stream = streams.get_mut(saved.stream).ok_or_else(mismatch)?;
            if unaudited.setup.has_entries {
                stream.skip_to(record);
            }
            stream.add(record, saved)?;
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

    fn add(&mut self, record: Row, saved: SavedAnswer) -> Result<()> {
        let turn = self.answered.len() + 1;
        let is_in_place = record.conversation_id() == self.id
            && record.turn() as usize == turn
            && turn <= self.conversation.turns.len();
        if !is_in_place {
            return Err(mismatch());
        }
        self.has_unanswered_turn = !record.is_ok();
        if record.is_ok() {
            self.answered.push(Some(AnsweredTurn {
                position: record.index(),
                record: record.to_record(),
                answer: saved.answer,
            }));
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
