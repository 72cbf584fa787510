//! What an input holds: the spread of its turns and sizes.

use std::borrow::Cow;

use serde::Serialize;

use super::cache::Cache;
use super::stats::{Stats, as_map};
use crate::base::conversation::{Conversation, Message, Turn};
use crate::input::Dataset;
use crate::model::{TokenCache, TokenCounts};

/// An input's sizes. They leave out chat templates and images.
#[derive(Serialize)]
pub struct Profile {
    pub format: &'static str,
    pub conversations: usize,
    pub subagents: usize,
    pub requests: usize,
    /// The notes on what was mended or skipped while the input was read.
    pub notes: Vec<String>,
    pub unit: SizeUnit,
    /// The size of all requests together, each with its history.
    pub total_input: u64,
    pub total_output: u64,
    /// Each metric's name and statistics.
    #[serde(serialize_with = "as_map")]
    pub metrics: Vec<(&'static str, Stats)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SizeUnit {
    Tokens,
    /// A tokenizer is needed and missing.
    Characters,
}

impl Profile {
    pub fn of(
        dataset: &Dataset,
        token_cache: Option<&TokenCache>,
        on_progress: impl FnMut(u64, u64),
    ) -> Self {
        let conversations = &dataset.conversations;
        let sizer = Sizer::choose(conversations, token_cache, on_progress);
        let sizes = ProfileSizes::of(conversations, &sizer);
        let requests_per_conversation =
            conversations.iter().map(|conversation| conversation.num_turns() as f64).collect();
        Self {
            format: dataset.format,
            conversations: conversations.len(),
            subagents: dataset.num_subagents(),
            requests: all_turns(conversations).count(),
            notes: dataset.notes.lines(),
            unit: sizer.unit(),
            total_input: sizes.inputs.iter().sum::<f64>() as u64,
            total_output: sizes.answers.iter().sum::<f64>() as u64,
            metrics: vec![
                ("requests_per_conversation", Stats::of(requests_per_conversation)),
                ("question_size", Stats::of(sizes.questions)),
                ("answer_size", Stats::of(sizes.answers)),
                ("input_size", Stats::of(sizes.inputs)),
            ],
            cache: None,
        }
    }
}

fn all_turns(conversations: &[Conversation]) -> impl Iterator<Item = &Turn> {
    conversations.iter().flat_map(Conversation::all_turns)
}

enum Sizer {
    /// Tokens, with the counts of the texts whose size the input does not state.
    Tokens(TokenCounts),
    Characters,
}

impl Sizer {
    fn choose(
        conversations: &[Conversation],
        token_cache: Option<&TokenCache>,
        mut on_progress: impl FnMut(u64, u64),
    ) -> Self {
        if let Some(token_cache) = token_cache {
            let texts = texts_of_unknown_size(conversations);
            let go_on = |done, total| {
                on_progress(done, total);
                true
            };
            return Self::Tokens(TokenCounts::count_all(
                &texts,
                |text| token_cache.count(text),
                go_on,
            ));
        }
        // A generated input or a trace states its sizes in tokens, and so needs no tokenizer.
        let has_sizes = |turn: &Turn| {
            turn.traced_prompt.is_some() || turn.prompt.iter().any(|own| own.tokens.is_some())
        };
        if all_turns(conversations).all(has_sizes) {
            Self::Tokens(TokenCounts::default())
        } else {
            Self::Characters
        }
    }

    fn unit(&self) -> SizeUnit {
        match self {
            Self::Tokens(_) => SizeUnit::Tokens,
            Self::Characters => SizeUnit::Characters,
        }
    }

    /// The size of a text. It is NaN if the text could not be counted, which makes every sum that
    /// includes it NaN too.
    fn text_size(&self, text: &str, stated_tokens: Option<u32>) -> f64 {
        match self {
            Self::Tokens(counts) => match stated_tokens.or_else(|| counts.get(text)) {
                Some(tokens) => f64::from(tokens),
                None => f64::NAN,
            },
            Self::Characters => text.chars().count() as f64,
        }
    }

    fn message_size(&self, message: &Message) -> f64 {
        self.text_size(&message.generated_text(), message.tokens)
    }
}

fn texts_of_unknown_size(conversations: &[Conversation]) -> Vec<Cow<'_, str>> {
    let messages = conversations
        .iter()
        .flat_map(Conversation::streams)
        .flat_map(Conversation::messages)
        .filter(|message| message.tokens.is_none())
        .map(Message::generated_text);
    let whole_answers = all_turns(conversations)
        .filter(|turn| turn.answer_tokens.is_none())
        .filter_map(|turn| turn.answer_text());
    messages.chain(whole_answers).collect()
}

#[derive(Default)]
struct ProfileSizes {
    /// The size of what each turn adds to its history. The turns of a trace have none.
    questions: Vec<f64>,
    answers: Vec<f64>,
    /// The size of each request, with its history.
    inputs: Vec<f64>,
}

impl ProfileSizes {
    fn of(conversations: &[Conversation], sizer: &Sizer) -> Self {
        let mut sizes = Self::default();
        for conversation in conversations.iter().flat_map(Conversation::streams) {
            sizes.add_conversation(conversation, sizer);
        }
        // A size that could not be counted is left out.
        for list in [&mut sizes.questions, &mut sizes.answers, &mut sizes.inputs] {
            list.retain(|size| !size.is_nan());
        }
        sizes
    }

    fn add_conversation(&mut self, conversation: &Conversation, sizer: &Sizer) {
        let size_of = |messages: &[Message]| -> f64 {
            messages.iter().map(|message| sizer.message_size(message)).sum()
        };
        let mut history = 0.0;
        // These are the sizes of the groups in a log's latest prompt.
        let mut logged_groups = Vec::new();
        for turn in &conversation.turns {
            let question = size_of(&turn.prompt);
            // A traced or a logged prompt takes the place of the history.
            if let Some(traced) = &turn.traced_prompt {
                // A trace has no characters to count.
                history = if sizer.unit() == SizeUnit::Tokens {
                    f64::from(traced.tokens)
                } else {
                    f64::NAN
                };
            } else if let Some(logged) = &turn.logged_prompt {
                logged_groups.truncate(logged.kept);
                logged_groups.extend(logged.added.iter().map(|group| size_of(group)));
                history = logged_groups.iter().sum();
                self.questions.extend(logged_groups.last());
            } else {
                self.questions.push(question);
            }
            history += question;
            self.inputs.push(history);

            let has_stated_size = turn.answer_tokens.is_some() && sizer.unit() == SizeUnit::Tokens;
            if turn.answer.is_some() || has_stated_size {
                let text = turn.answer_text().unwrap_or_default();
                self.answers.push(sizer.text_size(&text, turn.answer_tokens));
            }
            if let Some(answer) = &turn.answer {
                history += sizer.message_size(answer);
            }
        }
    }
}
