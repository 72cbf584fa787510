//! The one rule for what each turn of a conversation sends.
//!
//! A request is a list of segments, given as an edit to the request before it. The sender applies
//! the edits to encoded messages, the token count to sizes, and the cache audit to messages that it
//! renders, so the three cannot disagree.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::substitute::stand_in_for_skipped;
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::base::traced_prompt::TracedMessage;
use crate::dialect::{Answer, Lengths};

/// This stands for an answer that the dataset lacks.
pub const PLACEHOLDER: &str = "Understood.";

/// Whose answers go into the history.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum History {
    /// The server's own answers, as in real use.
    #[default]
    Live,
    /// The dataset's answers, which gives two runs identical prompts.
    Dataset,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct HistoryRule {
    pub history: History,
    pub keep_reasoning: bool,
    /// The server refuses reasoning, so even a recorded tool call goes without its own.
    #[serde(default)]
    pub drops_reasoning_of_calls: bool,
    /// The bounds that flags put on every answer.
    #[serde(default)]
    pub fixed_lengths: Lengths,
}

/// A turn's request holds the first `kept` segments of the request before it, and then `added`.
pub struct RequestEdit<'a> {
    pub kept: usize,
    /// Whether those are all the segments of the request before it.
    pub(super) keeps_all: bool,
    pub added: Vec<Segment<'a>>,
    /// The request's own fields, such as `tools`.
    pub fields: &'a Map<String, Value>,
    /// This is made last, if the request leaves out more old turns than the one before it did.
    pub reopening: Option<Reopening>,
}

/// The request's first `replaced` segments give way to one segment of these messages.
pub struct Reopening {
    pub replaced: usize,
    pub messages: Vec<Message>,
}

pub enum Segment<'a> {
    /// Messages of the input. There is at least one.
    Prompt(&'a [Message]),
    /// The server's answer to the previous turn, as `HistoryRule::live_message` gives it.
    LiveAnswer,
    /// The input's answer to the previous turn, in place of the server's.
    RecordedAnswer(Box<Message>),
    /// A trace's message, whose text is synthesized.
    Traced(&'a TracedMessage),
}

impl HistoryRule {
    /// An edit for each of the conversation's turns.
    pub fn edits<'a>(&self, conversation: &'a Conversation) -> Vec<RequestEdit<'a>> {
        let mut edits = Vec::with_capacity(conversation.turns.len());
        let mut previous: Option<&Turn> = None;
        // Each segment of the latest request has the index of the turn that added it.
        let mut origins: Vec<usize> = Vec::new();
        let mut fields = &conversation.fields;
        for (index, turn) in conversation.turns.iter().enumerate() {
            fields = turn.new_fields().unwrap_or(fields);
            let (kept, added) = self.kept_and_added(turn, previous, origins.len());
            let keeps_all = kept == origins.len();
            let mut edit = RequestEdit { kept, keeps_all, added, fields, reopening: None };
            origins.truncate(edit.kept);
            origins.extend(edit.added.iter().map(|_| index));
            if previous.is_some_and(|previous| turn.dropped_turns > previous.dropped_turns) {
                let first = turn.dropped_turns;
                let Opening { messages, holds_first_prompt } = Opening::of(conversation, first);
                // The turn that comes first has added the answer before it, and then its prompt.
                let is_replaced =
                    |&&origin: &&usize| origin < first || (origin == first && holds_first_prompt);
                let replaced = origins.iter().take_while(is_replaced).count();
                origins.splice(..replaced, [0]);
                edit.reopening = Some(Reopening { replaced, messages });
            }
            previous = Some(turn);
            edits.push(edit);
        }
        edits
    }

    /// `num_before` is the number of segments in the previous turn's request.
    fn kept_and_added<'a>(
        &self,
        turn: &'a Turn,
        previous: Option<&Turn>,
        num_before: usize,
    ) -> (usize, Vec<Segment<'a>>) {
        if let Some(logged) = &turn.logged_prompt {
            return (
                logged.kept,
                logged.added.iter().map(|group| Segment::Prompt(group)).collect(),
            );
        }
        let mut added = Vec::new();
        if !turn.prompt.is_empty() {
            added.push(Segment::Prompt(&turn.prompt));
        }
        if let Some(traced) = &turn.traced_prompt {
            added.extend(traced.added.iter().map(Segment::Traced));
            if turn.traced_answer().is_some()
                && traced.kept == num_before
                && previous.is_some_and(|previous| self.sends_live_answer(previous))
            {
                added[0] = Segment::LiveAnswer;
            }
            return (traced.kept, added);
        }
        match previous {
            // A traced prompt leaves no history for a turn of text.
            Some(previous) if previous.traced_prompt.is_none() => {
                added.insert(0, self.answer_segment(previous));
                (num_before, added)
            }
            _ => (0, added),
        }
    }

    /// Whether it is the server's own answer to this turn that goes into the history.
    pub fn sends_live_answer(&self, turn: &Turn) -> bool {
        self.takes_live_answer(turn) && !turn.is_before_entry
    }

    fn takes_live_answer(&self, turn: &Turn) -> bool {
        self.history == History::Live && turn.recorded_tool_call().is_none()
    }

    fn answer_segment(&self, turn: &Turn) -> Segment<'static> {
        if self.sends_live_answer(turn) {
            return Segment::LiveAnswer;
        }
        if self.takes_live_answer(turn)
            && let Some(text) = stand_in_for_skipped(turn, self.fixed_lengths)
        {
            return Segment::RecordedAnswer(Box::new(Message::new(Role::Assistant, text)));
        }
        Segment::RecordedAnswer(Box::new(self.recorded_message(turn)))
    }

    /// The input's answer to this turn, as it goes into a history.
    pub fn recorded_message(&self, turn: &Turn) -> Message {
        let Some(mut message) = turn.answer.clone() else {
            return Message::new(Role::Assistant, PLACEHOLDER);
        };
        if !self.keeps_reasoning_of(&message) {
            message.reasoning_content = None;
            message.thinking_blocks.clear();
        }
        message
    }

    /// A recorded tool call stays as it was recorded, since models reason on from it.
    pub fn keeps_reasoning_of(&self, recorded: &Message) -> bool {
        self.keep_reasoning || (!recorded.tool_calls.is_empty() && !self.drops_reasoning_of_calls)
    }

    /// The server's answer, as it goes into a history.
    pub fn live_message(&self, answer: &Answer) -> Message {
        let mut message = Message::new(Role::Assistant, answer.text_for_history());
        if self.keep_reasoning {
            message.thinking_blocks.clone_from(&answer.thinking_blocks);
            if !answer.reasoning.is_empty() {
                message.reasoning_content = Some(answer.reasoning.clone());
            }
        }
        message
    }
}

/// The messages that a request opens with, once it leaves out the turns before some turn.
pub struct Opening {
    pub messages: Vec<Message>,
    /// Otherwise that turn's prompt is a tool's result, and follows after the call that it answers.
    pub holds_first_prompt: bool,
}

impl Opening {
    /// The instructions stay. So does the user's latest message before a tool's result, since it is
    /// the task, and many templates demand that a user speaks first.
    pub fn of(conversation: &Conversation, first_turn: usize) -> Self {
        let turns = &conversation.turns[..=first_turn];
        let is_users =
            |turn: &Turn| turn.prompt.first().is_some_and(|first| first.role == Role::User);
        let latest = turns.iter().rposition(is_users).unwrap_or(0);
        let mut messages = Vec::new();
        if latest > 0 {
            messages.extend(turns[0].prompt.iter().take_while(|own| own.is_instruction()).cloned());
        }
        messages.extend_from_slice(&turns[latest].prompt);
        Self { messages, holds_first_prompt: latest == first_turn }
    }
}

impl RequestEdit<'_> {
    /// Whether the request starts with the whole of the one before it. A traced one may not.
    pub fn extends_previous(&self) -> bool {
        self.kept > 0
            && self.keeps_all
            && self.reopening.is_none()
            && !matches!(self.added[0], Segment::Traced(_))
    }

    /// Whether the request holds the dataset's answer to the previous turn.
    pub fn adds_recorded_answer(&self) -> bool {
        match self.added.first() {
            Some(Segment::RecordedAnswer(_)) => true,
            Some(Segment::Prompt([first, ..])) => {
                first.role == Role::Assistant && self.extends_previous()
            }
            _ => false,
        }
    }
}

impl Segment<'_> {
    pub fn num_messages(&self) -> u32 {
        match self {
            Segment::Prompt(messages) => messages.len() as u32,
            Segment::LiveAnswer | Segment::RecordedAnswer(_) | Segment::Traced(_) => 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::traced_prompt::TracedPrompt;

    /// Each request's segments, with `*` for the server's answer and `#` for a traced prompt.
    fn requests(history: History, conversation: &Conversation) -> Vec<String> {
        let mut segments: Vec<String> = Vec::new();
        let mut requests = Vec::new();
        for edit in (HistoryRule { history, ..HistoryRule::default() }).edits(conversation) {
            segments.truncate(edit.kept);
            for segment in edit.added {
                segments.push(match segment {
                    Segment::Prompt(messages) => messages.iter().map(Message::text).collect(),
                    Segment::LiveAnswer => "*".into(),
                    Segment::RecordedAnswer(message) => message.text().into_owned(),
                    Segment::Traced(_) => "#".into(),
                });
            }
            if let Some(Reopening { replaced, messages }) = edit.reopening {
                segments.splice(..replaced, [messages.iter().map(Message::text).collect()]);
            }
            requests.push(segments.join(" "));
        }
        requests
    }

    #[test]
    fn a_history_grows_by_the_answers_that_the_rule_names() {
        let mut call = Message::new(Role::Assistant, "call");
        call.tool_calls.push(json!({"function": {"name": "f"}}));
        let messages = vec![
            Message::new(Role::User, "q1"),
            Message::new(Role::Assistant, "a1"),
            Message::new(Role::User, "q2"),
            call,
            Message::new(Role::Tool, "result"),
            Message::new(Role::User, "q4"),
        ];
        let conversation = Conversation::cut("c".into(), messages, &[1, 3, 5, 6]);
        assert_eq!(
            requests(History::Live, &conversation),
            ["q1", "q1 * q2", "q1 * q2 call result", "q1 * q2 call result * q4"]
        );
        assert_eq!(
            requests(History::Dataset, &conversation)[3],
            "q1 a1 q2 call result Understood. q4"
        );
    }

    #[test]
    fn a_window_keeps_the_instructions_and_never_parts_a_result_from_its_call() {
        let call =
            |text| Message { tool_calls: vec![json!({})], ..Message::new(Role::Assistant, text) };
        let messages = vec![
            Message::new(Role::System, "s+"),
            Message::new(Role::User, "q1"),
            Message::new(Role::Assistant, "a1"),
            Message::new(Role::User, "task"),
            call("call1"),
            Message::new(Role::Tool, "r1"),
            call("call2"),
            Message::new(Role::Tool, "r2"),
            Message::new(Role::Assistant, "done"),
            Message::new(Role::User, "q5"),
        ];
        let windows = |dropped: [usize; 5]| {
            let mut conversation = Conversation::from_messages("c".into(), messages.clone());
            for (turn, count) in conversation.turns.iter_mut().zip(dropped) {
                turn.dropped_turns = count;
            }
            requests(History::Live, &conversation).split_off(2)
        };
        assert_eq!(
            windows([0, 0, 1, 3, 3]),
            ["s+task call1 r1", "s+task call2 r2", "s+task call2 r2 * q5"]
        );
        assert_eq!(
            windows([0, 1, 2, 2, 4]),
            ["s+task call1 r1", "s+task call1 r1 call2 r2", "s+q5"]
        );
    }

    #[test]
    fn a_traced_request_holds_no_live_answer() {
        let traced =
            Turn::traced(TracedPrompt::single(9, 4, &[1, 2], 0).unwrap(), 1, None).unwrap();
        let with_system = Turn { prompt: vec![Message::new(Role::System, "s")], ..traced.clone() };
        let conversation =
            Conversation { turns: vec![traced, with_system], ..Conversation::default() };
        assert_eq!(requests(History::Live, &conversation), ["#", "s #"]);
    }
}
