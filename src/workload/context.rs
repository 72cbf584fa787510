//! Which requests are too long for the server's context, and making conversations fit it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::history::{HistoryRule, Opening, RequestEdit, Segment};
use super::lengths::LengthRule;
use crate::base::conversation::{Conversation, Message, Role, Turn};

/// A chat template puts no more than this around a message, or around a tool call.
const MOST_TOKENS_AROUND_MESSAGE: u64 = 64;
/// Nor does it put more than this before the first message, beside the tools.
const MOST_TOKENS_OF_PREAMBLE: u64 = 1024;
/// Fitting leaves this many tokens free. SGLang keeps six for itself, and an isolation tag takes
/// six in the first message and six in the tools.
const SPARE_TOKENS: u64 = 20;
/// Fitting also leaves one token free for this many of the server's own answers. Their text can be
/// more tokens than they were generated in.
const ANSWER_TOKENS_PER_SPARE: u64 = 25;

/// What to do with a conversation that outgrows the server's context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FitContext {
    /// End it before its first request that is too long.
    Cut,
    /// Leave it out.
    Skip,
    /// Drop its oldest turns from each request that is too long.
    Window,
}

/// The variants go from the least change to the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fitted {
    Unchanged,
    Windowed,
    Cut,
    Skipped,
}

/// Counts the tokens of a request with these messages and fields, the chat template included. A
/// message that has a count of its own is taken to be of that size.
pub type CountPrompt<'a> = dyn Fn(&[Message], &Map<String, Value>) -> u64 + Sync + 'a;

pub struct ContextRule<'a> {
    pub context_tokens: u64,
    pub history_rule: HistoryRule,
    pub lengths: LengthRule,
    /// A limit on every answer that overrules `lengths`, as one in the extra arguments does.
    pub fixed_max_tokens: Option<u32>,
    pub count_prompt: &'a CountPrompt<'a>,
}

/// Where a conversation outgrows the context. Turns count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overflow {
    /// The first turn that has no room for the longest answer that it allows.
    pub with_answer: Option<u64>,
    /// The first turn that has no room for any answer.
    pub with_prompt: Option<u64>,
}

impl ContextRule<'_> {
    /// Whether the conversation may outgrow the context, judged without tokenizing it. No tokenizer
    /// makes more tokens of a text than it has bytes.
    pub fn is_in_doubt(&self, conversation: &Conversation) -> bool {
        // A template may set the tools out with more spaces than their JSON has.
        let most_of_fields = |fields: &Map<String, Value>| -> u64 {
            fields.values().map(|field| 3 * field.to_string().len() as u64).sum()
        };
        let mut most = MOST_TOKENS_OF_PREAMBLE + most_of_fields(&conversation.fields);
        for turn in &conversation.turns {
            most = most.saturating_add(turn.new_fields().map_or(0, most_of_fields));
            let traced = turn.traced_prompt.as_ref().map_or(0, |traced| traced.tokens);
            let answer = self.longest_answer(turn, conversation);
            most += u64::from(traced) + answer + answer / ANSWER_TOKENS_PER_SPARE;
            most += 2 * MOST_TOKENS_AROUND_MESSAGE;
            for message in turn.new_messages() {
                most = most.saturating_add(most_tokens(message));
            }
            if let Some(recorded) = &turn.answer
                && !self.history_rule.sends_live_answer(turn)
            {
                most = most.saturating_add(most_tokens(recorded));
            }
        }
        most > self.context_tokens
    }

    /// Takes each answer to be as long as the input's, within what is asked for.
    pub fn overflow(&self, conversation: &Conversation) -> Overflow {
        let recorded = self.recorded_prompts(conversation);
        let mut overflow = Overflow::default();
        let mut prompt = 0;
        for (index, edit) in self.history_rule.edits(conversation).iter().enumerate() {
            let number = index as u64 + 1;
            if index < recorded.len() {
                prompt = recorded[index];
            } else if edit.kept > 0 {
                let answer = self.likely_answer(&conversation.turns[index - 1], conversation);
                prompt += self.growth(added_messages(edit, answer));
            } else {
                prompt = (self.count_prompt)(&added_messages(edit, 0), &conversation.fields);
            }
            let answer = self.longest_answer(&conversation.turns[index], conversation);
            if prompt + answer > self.context_tokens {
                overflow.with_answer.get_or_insert(number);
            }
            if prompt >= self.context_tokens {
                overflow.with_prompt = Some(number);
                break;
            }
        }
        overflow
    }

    /// Makes every request fit, even if each answer is as long as it may be. If the result is
    /// `Skipped`, the conversation must not be sent.
    pub fn fit(&self, tree: &mut Conversation, mode: FitContext) -> Fitted {
        let mut result = Fitted::Unchanged;
        for stream in 0..tree.num_streams() {
            let conversation = tree.stream_mut(stream);
            let fitted = match self.fit_stream(conversation, mode) {
                Fitted::Skipped if stream > 0 && mode != FitContext::Skip => {
                    conversation.turns.clear();
                    Fitted::Cut
                }
                fitted => fitted,
            };
            result = result.max(fitted);
        }
        tree.prune();
        result
    }

    fn fit_stream(&self, conversation: &mut Conversation, mode: FitContext) -> Fitted {
        if !self.is_in_doubt(conversation) {
            return Fitted::Unchanged;
        }
        let windows = self.windows(conversation, mode == FitContext::Window);
        let is_cut = windows.len() < conversation.turns.len();
        if windows.is_empty() || (is_cut && mode == FitContext::Skip) {
            return Fitted::Skipped;
        }
        conversation.turns.truncate(windows.len());
        for (turn, &dropped_turns) in conversation.turns.iter_mut().zip(&windows) {
            turn.dropped_turns = dropped_turns;
        }
        if is_cut {
            Fitted::Cut
        } else if windows.iter().any(|&dropped_turns| dropped_turns > 0) {
            Fitted::Windowed
        } else {
            Fitted::Unchanged
        }
    }

    /// The number of old turns that each request must drop, up to the first that cannot fit.
    fn windows(&self, conversation: &Conversation, may_slide: bool) -> Vec<usize> {
        let recorded = self.recorded_prompts(conversation);
        let mut windows = Vec::new();
        // Each turn has the tokens that it adds to the request before it.
        let mut growths = Vec::new();
        let mut first = 0;
        let mut prompt = 0;
        for (index, edit) in self.history_rule.edits(conversation).iter().enumerate() {
            if index < recorded.len() {
                prompt = recorded[index];
            } else if edit.kept > 0 {
                let answer = self.longest_answer(&conversation.turns[index - 1], conversation);
                growths.push(
                    self.growth(added_messages(edit, answer + answer / ANSWER_TOKENS_PER_SPARE)),
                );
                prompt += growths[index];
            } else {
                growths.push(0);
                prompt = (self.count_prompt)(&added_messages(edit, 0), &conversation.fields);
            }

            let reserved =
                self.longest_answer(&conversation.turns[index], conversation) + SPARE_TOKENS;
            while prompt + reserved > self.context_tokens {
                // To drop the old turns of a trace or a log would change what its requests share.
                if !may_slide || first == index || !recorded.is_empty() {
                    return windows;
                }
                first += 1;
                let opening = Opening::of(conversation, first);
                let following = &growths[first + usize::from(opening.holds_first_prompt)..];
                prompt = (self.count_prompt)(&opening.messages, &conversation.fields)
                    + following.iter().sum::<u64>();
            }
            windows.push(first);
        }
        windows
    }

    /// The size of each prompt of a trace or a log, and nothing for any other conversation.
    fn recorded_prompts(&self, conversation: &Conversation) -> Vec<u64> {
        if conversation.is_traced() {
            self.traced_prompts(conversation)
        } else if conversation.is_logged() {
            self.logged_prompts(conversation)
        } else {
            Vec::new()
        }
    }

    /// Each group of messages is rendered once, however many requests add it.
    fn logged_prompts(&self, conversation: &Conversation) -> Vec<u64> {
        let question = vec![sized_message(Role::User, 1)];
        let of_question = self.growth(question.clone());
        let mut sizes = Vec::new();
        let mut size_of_group = HashMap::new();
        let mut segments: Vec<u64> = Vec::new();
        let mut overhead = 0;
        for turn in &conversation.turns {
            let Some(logged) = &turn.logged_prompt else { continue };
            if let Some(fields) = &logged.fields {
                overhead = (self.count_prompt)(&question, fields).saturating_sub(of_question);
            }
            segments.truncate(logged.kept);
            for group in &logged.added {
                let size = size_of_group.entry(group.as_ptr());
                segments.push(*size.or_insert_with(|| self.growth(group.to_vec())));
            }
            sizes.push(overhead + segments.iter().sum::<u64>());
        }
        sizes
    }

    /// Only the prompts that start afresh are rendered, as the rest differ by their tokens and
    /// messages alone.
    fn traced_prompts(&self, conversation: &Conversation) -> Vec<u64> {
        let count = |messages: &[Message]| (self.count_prompt)(messages, &conversation.fields);
        let exchange = [Role::User, Role::Assistant, Role::User].map(|role| sized_message(role, 1));
        let per_message = count(&exchange).saturating_sub(count(&exchange[..1]) + 2).div_ceil(2);
        let mut sizes = Vec::new();
        // This is what the latest fresh prompt took beyond its own tokens and its messages' share.
        let mut overhead = 0;
        for (turn, edit) in conversation.turns.iter().zip(self.history_rule.edits(conversation)) {
            let tokens = turn.traced_prompt.as_ref().map_or(0, |traced| traced.tokens);
            let size = u64::from(tokens) + per_message * (edit.kept + edit.added.len()) as u64;
            if edit.kept == 0 {
                overhead = count(&added_messages(&edit, 0)).saturating_sub(size);
            }
            sizes.push(size + overhead);
        }
        sizes
    }

    /// The tokens that messages add to a request. They are measured after a short question, so that
    /// each message is rendered once however long the conversation is.
    fn growth(&self, added: Vec<Message>) -> u64 {
        let mut messages = vec![sized_message(Role::User, 1)];
        let before = (self.count_prompt)(&messages, &Map::new());
        messages.extend(added);
        (self.count_prompt)(&messages, &Map::new()).saturating_sub(before)
    }

    fn longest_answer(&self, turn: &Turn, conversation: &Conversation) -> u64 {
        let lengths = self.lengths.for_turn(turn, &conversation.fields);
        let unlimited = turn.answer_tokens.max(lengths.min);
        self.fixed_max_tokens.or(lengths.max).or(unlimited).unwrap_or(1).into()
    }

    fn likely_answer(&self, turn: &Turn, conversation: &Conversation) -> u64 {
        let least = self.lengths.for_turn(turn, &conversation.fields).min;
        let recorded = turn.answer_tokens.unwrap_or(u32::MAX).max(least.unwrap_or(0));
        self.longest_answer(turn, conversation).min(recorded.into())
    }
}

fn most_tokens(message: &Message) -> u64 {
    // An image's tokens have no bound in its bytes.
    if message.has_media() {
        return u64::from(u32::MAX);
    }
    let text = message.tokens.map_or(message.generated_text().len(), |tokens| tokens as usize);
    let reasoning = message.reasoning_content.as_ref().map_or(0, String::len);
    let parts = 1 + message.tool_calls.len() as u64;
    (text + reasoning) as u64 + parts * MOST_TOKENS_AROUND_MESSAGE
}

fn added_messages(edit: &RequestEdit, live_answer_tokens: u64) -> Vec<Message> {
    edit.added.iter().flat_map(|segment| messages_of(segment, live_answer_tokens)).collect()
}

fn messages_of(segment: &Segment, live_answer_tokens: u64) -> Vec<Message> {
    match segment {
        Segment::Prompt(prompt) => prompt.to_vec(),
        Segment::LiveAnswer => vec![sized_message(Role::Assistant, live_answer_tokens)],
        Segment::RecordedAnswer(answer) => vec![(**answer).clone()],
        Segment::Traced(traced) => vec![sized_message(traced.role, traced.tokens().into())],
    }
}

fn sized_message(role: Role, tokens: u64) -> Message {
    Message { tokens: Some(tokens.try_into().unwrap_or(u32::MAX)), ..Message::new(role, "") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;
    use crate::workload::{AnswerLength, History, Reopening};

    /// This template puts four tokens around each message, and three after the last.
    fn count_prompt(messages: &[Message], _: &Map<String, Value>) -> u64 {
        3 + messages.iter().map(|message| 4 + u64::from(message.tokens.unwrap())).sum::<u64>()
    }

    fn rule(context_tokens: u64) -> ContextRule<'static> {
        ContextRule {
            context_tokens,
            history_rule: HistoryRule { history: History::Dataset, ..HistoryRule::default() },
            lengths: LengthRule {
                min: AnswerLength::Recorded,
                max: AnswerLength::Recorded,
                reproduce: false,
            },
            fixed_max_tokens: None,
            count_prompt: &count_prompt,
        }
    }

    /// Each turn is the tokens of its prompt and of its answer, and whether that calls a tool.
    fn conversation(turns: &[(u64, u64, bool)]) -> Conversation {
        let mut messages = vec![sized_message(Role::System, 30)];
        let mut role = Role::User;
        for &(prompt, answer, is_call) in turns {
            messages.extend([sized_message(role, prompt), sized_message(Role::Assistant, answer)]);
            role = if is_call { Role::Tool } else { Role::User };
        }
        Conversation::from_messages("c".into(), messages)
    }

    /// Each request's tokens with its answer, by applying the edits as a sender does.
    fn totals(conversation: &Conversation) -> Vec<u64> {
        let mut segments: Vec<Vec<Message>> = Vec::new();
        let mut totals = Vec::new();
        for (turn, edit) in conversation.turns.iter().zip(rule(0).history_rule.edits(conversation))
        {
            for segment in edit.added {
                segments.push(messages_of(&segment, 0));
            }
            if let Some(Reopening { replaced, messages }) = edit.reopening {
                segments.splice(..replaced, [messages]);
            }
            let messages = segments.concat();
            assert_eq!([messages[0].role, messages[1].role], [Role::System, Role::User]);
            totals.push(
                count_prompt(&messages, &Map::new()) + u64::from(turn.answer_tokens.unwrap()),
            );
        }
        totals
    }

    #[test]
    fn a_prompt_can_fit_where_its_answer_does_not() {
        // The prompts have 141, 349 and 557 tokens.
        let chat = conversation(&[(100, 100, false); 3]);
        let turns = |context| {
            let Overflow { with_answer, with_prompt } = rule(context).overflow(&chat);
            (with_answer, with_prompt)
        };
        assert_eq!(
            [657, 656, 557, 448].map(turns),
            [(None, None), (Some(3), None), (Some(3), Some(3)), (Some(2), Some(3))]
        );
    }

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn every_request_fits_and_no_more_is_taken_than_must_be(
            turns in prop::collection::vec((1..400u64, 1..400u64, any::<bool>()), 1..12),
            context in 100..4000u64,
        ) {
            let whole = conversation(&turns);
            let fits = |total: &u64| total + SPARE_TOKENS <= context;
            let num_fitting = totals(&whole).iter().take_while(|total| fits(total)).count();
            for mode in [FitContext::Cut, FitContext::Skip, FitContext::Window] {
                let mut fitted = whole.clone();
                let result = rule(context).fit(&mut fitted, mode);
                prop_assert_eq!(result == Fitted::Unchanged, num_fitting == turns.len());
                let is_skipped = num_fitting == 0 || (mode == FitContext::Skip && num_fitting < turns.len());
                prop_assert_eq!(result == Fitted::Skipped, is_skipped);
                if is_skipped {
                    continue;
                }
                prop_assert!(totals(&fitted).iter().all(fits));
                prop_assert_eq!(&fitted.turns[..num_fitting], &whole.turns[..num_fitting]);
                prop_assert!(mode == FitContext::Window || fitted.turns.len() == num_fitting);
            }
        }
    }
}
