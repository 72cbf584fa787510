//! A conversation as a worker gets it: every message already in the server's format.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::lengths::LENGTH_FIELDS;
use super::{IsolationScope, Synthesizer, Workload, repeated_id, tag_message, tag_tools};
use crate::base::conversation::Turn;
use crate::base::traced_prompt::TracedPrompt;
use crate::dialect::{Answer, Codec, Lengths, TurnRequest};

/// Holds the place of the isolation tag, which can differ by pass and by turn.
const TAG_PLACE: &str = "\u{FDD0}tag\u{FDD0}";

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
    /// The isolation tag that is in place.
    tag: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptTurn {
    prompt: Bytes,
    traced_prompt: Option<TracedPrompt>,
    question: String,
    /// Goes into the history in place of the server's answer.
    fixed_answer: Option<Bytes>,
    /// Messages in this turn's request, the history included.
    pub num_messages: u32,
    pub lengths: Lengths,
    /// The recorded wait before it.
    pub delay: Option<Duration>,
}

impl Script {
    pub(super) fn new(index: usize, workload: &Workload, codec: &Codec) -> Self {
        let conversation = &workload.conversations[index];
        let (mut fields, mut earlier_messages) = (conversation.fields.clone(), 0);
        fields.retain(|name, _| !LENGTH_FIELDS.contains(&name.as_str()));
        let is_isolated = workload.isolation() != IsolationScope::None;
        if is_isolated {
            tag_tools(&mut fields, TAG_PLACE);
        }
        let prepare = |turn: &Turn| {
            let (mut prompt, mut tagged) = (&turn.prompt[..], Vec::new());
            if earlier_messages == 0 {
                if is_isolated && !prompt.is_empty() {
                    tagged.extend_from_slice(prompt);
                    tag_message(&mut tagged[0], TAG_PLACE);
                    prompt = &tagged;
                }
                let lifted;
                (lifted, prompt) = codec.lift_out(prompt);
                fields.extend(lifted);
            }
            let num_messages = earlier_messages
                + turn.prompt.len() as u32
                + u32::from(turn.traced_prompt.is_some());
            earlier_messages = if turn.traced_prompt.is_some() { 0 } else { num_messages + 1 };
            ScriptTurn {
                prompt: codec.encode(prompt),
                traced_prompt: turn.traced_prompt.clone(),
                question: codec.question(prompt),
                fixed_answer: workload
                    .fixed_answer(turn)
                    .map(|answer| codec.encode(&[codec.recorded_message(answer)])),
                num_messages,
                lengths: workload.lengths.for_turn(turn, &conversation.fields),
                delay: turn.delay,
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
            tag: None,
        };
        script.pose_next_question();
        script
    }

    /// Makes this the conversation's copy for a later pass over the input.
    pub fn repeat(&mut self, index: usize, pass: usize) {
        self.index = index;
        self.id = repeated_id(&self.id, pass);
    }

    /// Writes a traced turn's text, and the isolation tag. Call once, before the turn is sent.
    pub fn synthesize(&mut self, synthesizer: Option<&Synthesizer>, codec: &Codec) {
        let Some(synthesizer) = synthesizer else { return };
        let tag = synthesizer.tag(&self.id, self.turn_number());
        let turn = &mut self.turns[self.answered];
        if let Some(tag) = tag
            .as_ref()
            .filter(|&tag| turn.traced_prompt.is_some() || Some(tag) != self.tag.as_ref())
        {
            for stale in [TAG_PLACE].into_iter().chain(self.tag.as_deref()) {
                for json in [&mut self.fields, &mut self.history[0]] {
                    *json = String::from_utf8_lossy(json).replace(stale, tag).into();
                }
            }
            turn.question = turn.question.replace(TAG_PLACE, tag);
        }
        if let Some(traced_prompt) = &turn.traced_prompt {
            let mut question = [synthesizer.question(traced_prompt)];
            if let Some(tag) = tag.as_ref().filter(|_| turn.num_messages == 1) {
                tag_message(&mut question[0], tag);
            }
            turn.question = codec.question(&question);
            self.history.push(codec.encode(&question));
        }
        self.tag = tag;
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

    pub fn ask(&self) -> TurnRequest<'_> {
        let ScriptTurn { question, lengths, .. } = self.turn();
        TurnRequest {
            conversation_id: &self.id,
            fields: &self.fields,
            history: &self.history,
            question,
            lengths: *lengths,
        }
    }

    pub fn advance(&mut self, answer: &Answer, codec: &Codec) {
        let turn = &mut self.turns[self.answered];
        let (fixed, is_traced) = (turn.fixed_answer.take(), turn.traced_prompt.is_some());
        turn.question = String::new();
        self.answered += 1;
        if !self.is_over() {
            match is_traced {
                true => self.history.clear(),
                false => self.history.push(fixed.unwrap_or_else(|| codec.encode_answer(answer))),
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
