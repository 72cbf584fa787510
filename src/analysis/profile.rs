//! What an input holds: the spread of its turns and sizes.

use std::borrow::Cow;

use serde::Serialize;

use super::window::as_map;
use super::{Cache, Stats};
use crate::base::conversation::{Conversation, Message};
use crate::input::Dataset;
use crate::model::{Counts, TokenCache};

#[derive(Serialize)]
pub struct Profile {
    pub format: &'static str,
    pub conversations: usize,
    pub requests: usize,
    /// What was mended or skipped.
    pub notes: Vec<String>,
    /// `tokens`, or `characters` where it would take a tokenizer. Chat templates and images are left out.
    pub unit: &'static str,
    /// Over all requests, each with its history.
    pub total_input: u64,
    pub total_output: u64,
    #[serde(serialize_with = "as_map")]
    pub metrics: Vec<(&'static str, Stats)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
}

impl Profile {
    pub fn of(
        dataset: &Dataset,
        pieces: Option<&TokenCache>,
        mut on_progress: impl FnMut(u64, u64),
    ) -> Self {
        let conversations = &dataset.conversations;
        let turns = || conversations.iter().flat_map(|conversation| &conversation.turns);
        let uncounted = conversations
            .iter()
            .flat_map(Conversation::messages)
            .filter(|message| message.tokens.is_none());
        let whole_answers = turns()
            .filter(|turn| turn.answer_tokens.is_none())
            .filter_map(|turn| turn.answer_text());
        let texts: Vec<Cow<str>> =
            uncounted.map(Message::generated_text).chain(whole_answers).collect();
        let go_on = |done, total| {
            on_progress(done, total);
            true
        };
        let counts = pieces.map(|pieces| Counts::of(&texts, |text| pieces.count(text), go_on));
        // Generated and traced sizes are known in tokens without any tokenizer.
        let in_tokens = counts.is_some() || turns().all(|turn| turn.answer_tokens.is_some());
        let size = |known: Option<u32>, text: &str| match &counts {
            _ if !in_tokens => text.chars().count() as f64,
            counts => known.or_else(|| counts.as_ref()?.get(text)).map_or(f64::NAN, f64::from),
        };
        let message_size = |message: &Message| size(message.tokens, &message.generated_text());

        let [mut questions, mut answers, mut inputs] = [const { Vec::new() }; 3];
        for conversation in conversations {
            let mut history = 0.0;
            for turn in &conversation.turns {
                let added: f64 = turn.prompt.iter().map(message_size).sum();
                history = added
                    + turn
                        .traced_prompt
                        .as_ref()
                        .map_or(history, |traced_prompt| traced_prompt.tokens.into());
                inputs.push(history);
                questions.extend(turn.traced_prompt.is_none().then_some(added));
                if turn.answer.is_some() || turn.answer_tokens.is_some() {
                    answers.push(size(turn.answer_tokens, &turn.answer_text().unwrap_or_default()));
                }
                history += turn.answer.as_ref().map_or(0.0, message_size);
            }
        }
        // A size that could not be counted is left out.
        [&mut questions, &mut answers, &mut inputs]
            .into_iter()
            .for_each(|sizes| sizes.retain(|size| !size.is_nan()));
        let requests_each =
            conversations.iter().map(|conversation| conversation.turns.len() as f64).collect();
        Self {
            format: dataset.format,
            cache: None,
            conversations: conversations.len(),
            requests: turns().count(),
            notes: dataset.notes.lines(),
            unit: if in_tokens { "tokens" } else { "characters" },
            total_input: inputs.iter().sum::<f64>() as u64,
            total_output: answers.iter().sum::<f64>() as u64,
            metrics: [
                ("requests_per_conversation", requests_each),
                ("question_size", questions),
                ("answer_size", answers),
                ("input_size", inputs),
            ]
            .map(|(name, values)| (name, Stats::of(values)))
            .into(),
        }
    }
}
