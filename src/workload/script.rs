//! A conversation as a worker gets it: every message already in the server's format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::LengthRule;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::dialect::{Answer, Ask, Lengths, Speaker};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// The conversation's place in the workload.
    pub index: usize,
    pub id: String,
    turns: Vec<ScriptTurn>,
    /// Turns that have been answered.
    answered: usize,
    history: Vec<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptTurn {
    prompt: Bytes,
    /// Goes into the history in place of the server's answer.
    fixed_answer: Option<Bytes>,
    /// Messages in this turn's request, the history included.
    pub num_messages: u32,
    pub lengths: Lengths,
}

impl Script {
    pub(super) fn new(
        index: usize,
        conversation: &Conversation,
        lengths: &LengthRule,
        speaker: &Speaker,
    ) -> Self {
        let mut earlier_messages = 0;
        let prepare = |turn: &Turn| {
            let num_messages = earlier_messages + turn.prompt.len() as u32;
            earlier_messages = num_messages + 1;
            ScriptTurn {
                prompt: speaker.encode(&turn.prompt),
                fixed_answer: turn
                    .recorded_tool_call()
                    .map(|call| speaker.encode(std::slice::from_ref(call))),
                num_messages,
                lengths: lengths.for_turn(turn),
            }
        };
        let turns = conversation.turns.iter().map(prepare).collect();
        let mut script =
            Self { index, id: conversation.id.clone(), turns, answered: 0, history: Vec::new() };
        script.pose_next_question();
        script
    }

    /// The turn to send, which exists until `is_over`.
    pub fn turn(&self) -> &ScriptTurn {
        &self.turns[self.answered]
    }

    /// Counts from 1.
    pub fn turn_number(&self) -> u32 {
        self.answered as u32 + 1
    }

    pub fn turns_left(&self) -> u64 {
        (self.turns.len() - self.answered) as u64
    }

    pub fn is_over(&self) -> bool {
        self.turns_left() == 0
    }

    pub fn ask(&self) -> Ask<'_> {
        Ask { conversation_id: &self.id, history: &self.history, lengths: self.turn().lengths }
    }

    pub fn advance(&mut self, answer: &Answer, speaker: &Speaker) {
        let fixed = self.turns[self.answered].fixed_answer.take();
        self.answered += 1;
        if !self.is_over() {
            let live = || speaker.encode(&[Message::new(Role::Assistant, answer.content.as_str())]);
            self.history.push(fixed.unwrap_or_else(live));
            self.pose_next_question();
        }
    }

    pub fn keep_first_turn_only(&mut self) {
        self.turns.truncate(1);
    }

    fn pose_next_question(&mut self) {
        if let Some(turn) = self.turns.get_mut(self.answered) {
            self.history.push(std::mem::take(&mut turn.prompt));
        }
    }
}
