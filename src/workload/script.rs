//! A conversation as a worker gets it: every message already in the server's format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Workload;
use crate::base::conversation::Turn;
use crate::dialect::{Answer, Ask, Lengths, Speaker};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// The conversation's place in the workload.
    pub index: usize,
    pub id: String,
    lifted: Bytes,
    turns: Vec<ScriptTurn>,
    /// Turns that have been answered.
    answered: usize,
    history: Vec<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptTurn {
    prompt: Bytes,
    question: String,
    /// Goes into the history in place of the server's answer.
    fixed_answer: Option<Bytes>,
    /// Messages in this turn's request, the history included.
    pub num_messages: u32,
    pub lengths: Lengths,
}

impl Script {
    pub(super) fn new(index: usize, workload: &Workload, speaker: &Speaker) -> Self {
        let conversation = &workload.conversations[index];
        let (lifted, first_prompt) = speaker.lift_out(&conversation.turns[0].prompt);
        let mut earlier_messages = 0;
        let prepare = |turn: &Turn| {
            let prompt = if earlier_messages == 0 { first_prompt } else { &turn.prompt };
            let num_messages = earlier_messages + turn.prompt.len() as u32;
            earlier_messages = num_messages + 1;
            ScriptTurn {
                prompt: speaker.encode(prompt),
                question: speaker.question(prompt),
                fixed_answer: workload
                    .fixed_answer(turn)
                    .map(|answer| speaker.encode(std::slice::from_ref(answer))),
                num_messages,
                lengths: workload.lengths.for_turn(turn),
            }
        };
        let turns = conversation.turns.iter().map(prepare).collect();
        let mut script = Self {
            index,
            id: conversation.id.clone(),
            lifted: lifted.into(),
            turns,
            answered: 0,
            history: Vec::new(),
        };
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

    pub fn is_over(&self) -> bool {
        self.answered == self.turns.len()
    }

    pub fn ask(&self) -> Ask<'_> {
        let ScriptTurn { question, lengths, .. } = self.turn();
        Ask {
            conversation_id: &self.id,
            lifted: &self.lifted,
            history: &self.history,
            question,
            lengths: *lengths,
        }
    }

    pub fn advance(&mut self, answer: &Answer, speaker: &Speaker) {
        let fixed = self.turns[self.answered].fixed_answer.take();
        self.answered += 1;
        if !self.is_over() {
            self.history.push(fixed.unwrap_or_else(|| speaker.encode_answer(answer)));
            self.pose_next_question();
        }
    }

    /// Leaves only the first turn, with an answer of at most `max_tokens`.
    pub fn cut_for_warmup(&mut self, max_tokens: Option<u32>) {
        self.turns.truncate(1);
        if let (Some(cap), lengths) = (max_tokens, &mut self.turns[0].lengths) {
            *lengths = Lengths {
                min: lengths.min.map(|min| min.min(cap)),
                max: Some(lengths.max.map_or(cap, |max| max.min(cap))),
            };
        }
    }

    fn pose_next_question(&mut self) {
        self.history.push(std::mem::take(&mut self.turns[self.answered].prompt));
    }
}
