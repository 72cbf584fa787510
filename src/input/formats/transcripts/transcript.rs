//! Turning one agent's messages and calls of the model into the requests that it sent.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::filler::Filler;
use crate::base::conversation::{Message, Role, Turn};
use crate::base::error::{Error, Result};
use crate::base::logged_prompt::{LoggedPrompt, MessageGroup};
use crate::base::text::grouped;
use crate::base::traced_prompt::MOST_TOKENS;
use crate::input::api::RecordedUsage;
use crate::input::images::text_part;
use crate::input::notes::{self, Notes};
use crate::input::record::JsonObject;
use crate::input::timed_tree::TimedStream;
use crate::input::values::time_between;

/// One call of the model.
#[derive(Default)]
pub struct Call {
    pub answer: Option<Message>,
    pub usage: RecordedUsage,
    pub end: Option<Duration>,
}

pub struct Transcript<'a> {
    filler: &'a Filler<'a>,
    notes: &'a Notes,
    /// Agents of one kind have the same tools and system prompt.
    kind: String,
    pub fields: JsonObject,
    /// The instructions that came before any other message.
    instructions: Vec<String>,
    /// The first call settles the system message, and the tokens that it and the tools take.
    opening: Option<(Option<MessageGroup>, u32)>,
    /// Each group after the system message has its tokens.
    history: Vec<(MessageGroup, u32)>,
    /// This many of those groups were in the previous request too.
    num_sent: usize,
    /// The next request leaves when the last thing before it has happened.
    latest_time: Option<Duration>,
    pub stream: TimedStream,
}

impl<'a> Transcript<'a> {
    pub fn new(kind: impl Into<String>, filler: &'a Filler, notes: &'a Notes) -> Self {
        Self {
            filler,
            notes,
            kind: kind.into(),
            fields: JsonObject::new(),
            instructions: Vec::new(),
            opening: None,
            history: Vec::new(),
            num_sent: 0,
            latest_time: None,
            stream: TimedStream::default(),
        }
    }

    /// A place in the history, to which it can be rewound.
    pub fn position(&self) -> usize {
        self.history.len()
    }

    /// Drops what followed a position, as an edit or a compaction does.
    pub fn rewind(&mut self, position: usize) {
        self.history.truncate(position);
        self.num_sent = self.num_sent.min(position);
    }

    pub fn add_all(&mut self, messages: Vec<Message>, time: Option<Duration>) -> Result<()> {
        self.latest_time = self.latest_time.max(time);
        for message in messages {
            self.add(message)?;
        }
        Ok(())
    }

    fn add(&mut self, mut message: Message) -> Result<()> {
        if message.is_instruction() {
            if self.history.is_empty() && self.opening.is_none() {
                self.instructions.push(message.text().into_owned());
                return Ok(());
            }
            // Many chat templates take instructions only at the start.
            message.role = Role::User;
        }
        let mut tokens = self.size_of(&message)?;
        let mut group = vec![message];
        if group[0].role == Role::Tool
            && let Some((results, earlier)) =
                self.history.pop_if(|(last, _)| last[0].role == Role::Tool)
        {
            group.splice(..0, results.iter().cloned());
            tokens += earlier;
            self.num_sent = self.num_sent.min(self.history.len());
        }
        self.history.push((group.into(), tokens));
        Ok(())
    }

    /// Makes a request of the history so far, and then adds its answer.
    pub fn call(&mut self, Call { answer, usage, end }: Call) -> Result<()> {
        if usage.input.max(usage.output) > Some(MOST_TOKENS) {
            let most = grouped(MOST_TOKENS.into());
            return Err(Error::input(format!("its usage is over {most} tokens")));
        }
        if self.history.is_empty() {
            self.notes.add(notes::LEADING_ANSWER);
            return Ok(());
        }
        let is_first = self.opening.is_none();
        if is_first {
            self.opening = Some(self.make_opening(usage)?);
        } else {
            self.fill_last_message(usage)?;
        }
        let system = self.opening.as_ref().and_then(|(system, _)| system.clone());
        // A request that repeats the one before it adds its last group again.
        let num_kept = self.num_sent.min(self.history.len() - 1);
        let new = self.history[num_kept..].iter().map(|(group, _)| group.clone());
        let logged = if is_first {
            let fields = Some(Arc::new(self.fields.clone()));
            LoggedPrompt { kept: 0, added: system.into_iter().chain(new).collect(), fields }
        } else {
            let kept = usize::from(system.is_some()) + num_kept;
            LoggedPrompt { kept, added: new.collect(), fields: None }
        };
        self.num_sent = self.history.len();

        let start = self.latest_time.or(end);
        let turn = Turn {
            logged_prompt: Some(Box::new(logged)),
            answer: answer.clone(),
            answer_tokens: self.answer_tokens(answer.as_ref(), usage)?,
            recorded_latency: time_between(start, end),
            ..Turn::default()
        };
        self.stream.push(turn, start, None);
        self.add_all(Vec::from_iter(answer), end)
    }

    /// Some versions of Claude Code save the count from the start of the stream.
    fn answer_tokens(&self, answer: Option<&Message>, usage: RecordedUsage) -> Result<Option<u32>> {
        let (Some(answer), Some(recorded)) = (answer, usage.output) else {
            return Ok(usage.output);
        };
        if is_far_above(self.size_of(answer)?, recorded) {
            self.notes.add(notes::SHORT_COUNT);
            return Ok(None);
        }
        Ok(Some(recorded))
    }

    fn size_of(&self, message: &Message) -> Result<u32> {
        let reasoning = message.reasoning_content.as_deref().unwrap_or("");
        self.filler.count(&[reasoning, &message.generated_text()].concat())
    }

    /// The tokens that the recorded prompt had beyond the history and `other_tokens`.
    fn missing_tokens(&self, usage: RecordedUsage, other_tokens: u32) -> u32 {
        let known =
            self.history.iter().fold(other_tokens, |sum, (_, own)| sum.saturating_add(*own));
        let missing = usage.input.unwrap_or(0).saturating_sub(known);
        if missing > 0 {
            let is_exact = self.filler.is_exact();
            self.notes.add(if is_exact { notes::FILLED } else { notes::FILLED_BY_ESTIMATE });
        } else if usage.input.is_some_and(|recorded| is_far_above(known, recorded)) {
            self.notes.add(notes::LONGER_THAN_RECORDED);
        }
        missing
    }

    /// What the first prompt lacks is the tools and the system prompt. The part that its server had
    /// cached was shared with other sessions, and the rest is the session's own. If the cache was cold,
    /// nothing tells them apart, and all of it is shared.
    fn make_opening(&self, usage: RecordedUsage) -> Result<(Option<MessageGroup>, u32)> {
        let instructions = self.instructions.join("\n\n");
        let tools = self.fields.get("tools").map(Value::to_string).unwrap_or_default();
        let known = self.filler.count(&instructions)? + self.filler.count(&tools)?;
        if usage.input.is_none() && known == 0 {
            self.notes.add(notes::NO_USAGE);
        }
        let missing = self.missing_tokens(usage, known);
        let shared = usage.cached.filter(|&cached| cached > 0).unwrap_or(missing).min(missing);

        // A text that every session has comes first, since the filler's length differs among them.
        let mut text = instructions;
        self.filler.append(&mut text, shared, &self.kind)?;
        self.filler.append(&mut text, missing - shared, &self.own_source())?;
        let system =
            if text.is_empty() { None } else { Some([Message::new(Role::System, text)].into()) };
        Ok((system, known + missing))
    }

    /// A later prompt lacks such things as hidden reasoning and reminders, which are new in it.
    fn fill_last_message(&mut self, usage: RecordedUsage) -> Result<()> {
        let of_opening = self.opening.as_ref().map_or(0, |(_, tokens)| *tokens);
        let missing = self.missing_tokens(usage, of_opening);
        if missing == 0 {
            return Ok(());
        }
        let mut words = String::new();
        self.filler.append(&mut words, missing, &self.own_source())?;
        self.num_sent = self.num_sent.min(self.history.len() - 1);
        let (group, tokens) = self.history.last_mut().expect("a request has a message");
        *tokens += missing;
        match &mut Arc::make_mut(group).last_mut().expect("a group has a message").content {
            Value::Array(parts) => parts.push(text_part(&words)),
            Value::String(text) => *text += &format!(" {words}"),
            empty => *empty = words.into(),
        }
        Ok(())
    }

    /// Tells this request's filler from any other's.
    fn own_source(&self) -> String {
        let last = self.history.last().map(|(group, _)| json!(**group).to_string());
        format!("{:?} {}", self.latest_time, xxh3_64(last.unwrap_or_default().as_bytes()))
    }
}

/// Two tokenizers count one text differently, but not by a factor of two.
fn is_far_above(counted: u32, recorded: u32) -> bool {
    counted / 2 > recorded
}
