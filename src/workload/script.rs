//! A conversation as a worker gets it: every message already in the server's format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::lengths::LENGTH_FIELDS;
use super::{Speller, Workload, repeated_id};
use crate::base::conversation::Turn;
use crate::base::recipe::Recipe;
use crate::dialect::{Answer, Ask, Lengths, Speaker};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// The conversation's place in the workload.
    pub index: usize,
    pub id: String,
    fields: Bytes,
    turns: Vec<ScriptTurn>,
    /// Turns that have been answered.
    answered: usize,
    history: Vec<Bytes>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptTurn {
    prompt: Bytes,
    recipe: Option<Recipe>,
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
        let (mut fields, mut earlier_messages) = (conversation.fields.clone(), 0);
        fields.retain(|name, _| !LENGTH_FIELDS.contains(&name.as_str()));
        let prepare = |turn: &Turn| {
            let mut prompt = &turn.prompt[..];
            if earlier_messages == 0 {
                let lifted;
                (lifted, prompt) = speaker.lift_out(prompt);
                fields.extend(lifted);
            }
            let num_messages =
                earlier_messages + turn.prompt.len() as u32 + u32::from(turn.recipe.is_some());
            earlier_messages = if turn.recipe.is_some() { 0 } else { num_messages + 1 };
            ScriptTurn {
                prompt: speaker.encode(prompt),
                recipe: turn.recipe.clone(),
                question: speaker.question(prompt),
                fixed_answer: workload
                    .fixed_answer(turn)
                    .map(|answer| speaker.encode_recorded(answer)),
                num_messages,
                lengths: workload.lengths.for_turn(turn, &conversation.fields),
            }
        };
        let turns = conversation.turns.iter().map(prepare).collect();
        let fields = if fields.is_empty() {
            Bytes::new()
        } else {
            serde_json::Value::from(fields).to_string().into()
        };
        let mut script = Self {
            index,
            id: conversation.id.clone(),
            fields,
            turns,
            answered: 0,
            history: Vec::new(),
        };
        script.pose_next_question();
        script
    }

    /// Makes this the conversation's copy for a later pass over an input of `count` conversations.
    pub fn repeat(&mut self, pass: usize, count: usize) {
        self.index += pass * count;
        self.id = repeated_id(&self.id, pass);
    }

    /// Writes a traced turn's text. Call once, before the turn is sent.
    pub fn spell_out(&mut self, speller: Option<&Speller>, speaker: &Speaker) {
        let turn = &mut self.turns[self.answered];
        if let Some((recipe, speller)) = turn.recipe.as_ref().zip(speller) {
            let question = [speller.question(recipe)];
            turn.question = speaker.question(&question);
            self.history.push(speaker.encode(&question));
        }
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
            fields: &self.fields,
            history: &self.history,
            question,
            lengths: *lengths,
        }
    }

    pub fn advance(&mut self, answer: &Answer, speaker: &Speaker) {
        let turn = &mut self.turns[self.answered];
        let (fixed, is_traced) = (turn.fixed_answer.take(), turn.recipe.is_some());
        turn.question = String::new();
        self.answered += 1;
        if !self.is_over() {
            match is_traced {
                true => self.history.clear(),
                false => self.history.push(fixed.unwrap_or_else(|| speaker.encode_answer(answer))),
            }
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
