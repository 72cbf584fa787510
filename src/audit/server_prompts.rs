//! Making a conversation's requests again, to get their tokens from the server.

use serde_json::{Map, Value, json};

use super::count_check::local_count;
use super::transcript::Transcript;
use crate::dialect::{Answer, Codec};
use crate::prefix::{Dialogue, ServedTurn, TurnTokens, served_turns};
use crate::records::{Facts, Run};
use crate::server::ServerTokenizer;
use crate::workload::{Script, Workload};

pub struct ServerPrompts<'a> {
    pub tokenizer: &'a ServerTokenizer,
    pub workload: &'a Workload,
    pub codec: &'a Codec,
}

/// Whether the audit lacks the tokens of a request that the server counted, or has another number.
pub fn are_needed(run: &Run) -> bool {
    let mut answered = run.records.iter().filter(|record| record.is_ok());
    answered.any(|record| {
        record.server_input().is_some_and(|count| local_count(run, record) != Some(count))
    })
}

impl ServerPrompts<'_> {
    /// Returns None if the server gives no tokens, or not as many as it counted in its reply.
    pub(super) fn tokenize(
        &self,
        transcript: &Transcript,
        dialogue: &Dialogue,
        should_stop: &(dyn Fn() -> bool + Sync),
    ) -> Option<Vec<TurnTokens>> {
        let synthesizer = self.workload.synthesizer.as_ref();
        let mut script =
            self.workload.script_that_ran(&transcript.play, &transcript.conversation, self.codec);
        let mut turns = Vec::new();
        for (answered, generated) in transcript.answered.iter().zip(&dialogue.answers) {
            let (Some(answered), Some(generated)) = (answered, generated) else {
                turns.push(ServedTurn { prompt: Vec::new(), answer: Vec::new() });
                script.advance(&Answer::default(), self.codec);
                continue;
            };
            script.synthesize(synthesizer, self.codec);
            let prompt = self.prompt(&script)?;
            let counted = answered.record.server_input();
            if should_stop() || counted.is_some_and(|count| count as usize != prompt.len()) {
                return None;
            }
            let Answer { content, .. } = &answered.answer;
            let has_text = generated.unseen_tokens.is_none() && !content.is_empty();
            let answer = if has_text { self.tokenizer.text(content)? } else { Vec::new() };
            turns.push(ServedTurn { prompt, answer });
            script.advance(&answered.answer, self.codec);
        }
        if transcript.has_unanswered_turn {
            // A server that refused the request may refuse to tokenize it too.
            script.synthesize(synthesizer, self.codec);
            turns.extend(
                self.prompt(&script).map(|prompt| ServedTurn { prompt, answer: Vec::new() }),
            );
        }
        Some(served_turns(dialogue, &turns, self.workload.history_rule, synthesizer))
    }

    fn prompt(&self, script: &Script) -> Option<Vec<u32>> {
        let (body, _) = self.codec.body(&script.request()).ok()?;
        let body: Map<String, Value> = serde_json::from_str(&body.to_text()).ok()?;
        if has_media(&body) { None } else { self.tokenizer.prompt(&body) }
    }

    /// The number of tokens that any two prompts start with.
    pub(super) fn opening_tokens(&self) -> Option<u32> {
        let tokens_of = |question: &str| {
            let messages = json!([{"role": "user", "content": question}]);
            let kwargs = self.codec.options().template_variables().into();
            let fields = [("messages".into(), messages), ("chat_template_kwargs".into(), kwargs)];
            self.tokenizer.prompt(&Map::from_iter(fields))
        };
        let (one, other) = (tokens_of("a")?, tokens_of("b")?);
        Some(one.iter().zip(&other).take_while(|(one, other)| one == other).count() as u32)
    }
}

/// Different images have the same placeholder tokens, which would pass for a shared prefix.
fn has_media(body: &Map<String, Value>) -> bool {
    let messages = body.get("messages").and_then(Value::as_array).into_iter().flatten();
    let mut parts = messages.filter_map(|message| message["content"].as_array()).flatten();
    parts.any(|part| !part["text"].is_string())
}
