//! Codex's rollouts: a line for each of the Responses API's items, and for each event.

use std::time::Duration;

use serde_json::Value;

use super::filler::Filler;
use super::transcript::{Call, Transcript};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::Result;
use crate::input::api::{MessageList, RecordedUsage, read_messages};
use crate::input::document::Document;
use crate::input::formats::format::{Format, RecordGroup};
use crate::input::notes::Notes;
use crate::input::record::{JsonObject, Record};
use crate::input::timed_tree::TimedTree;
use crate::input::values::{SECOND, id_text, moment};

pub struct Codex<'a> {
    pub filler: &'a Filler<'a>,
}

pub fn is_codex(record: &JsonObject) -> bool {
    let kind = record.get("type").and_then(Value::as_str);
    let is_line = matches!(kind, Some("session_meta" | "response_item" | "event_msg"));
    (is_line && record.contains_key("payload")) || is_early_header(|key| record.contains_key(key))
}

/// The first versions wrote a header, and then bare items without times or usage.
fn is_early_header(has: impl Fn(&str) -> bool) -> bool {
    ["id", "timestamp", "instructions"].into_iter().all(&has) && !has("input")
}

struct Rollout<'a> {
    id: String,
    transcript: Transcript<'a>,
    /// The latest call waits here, since its usage may come only after its tools' results.
    open_call: Option<OpenCall>,
    /// An event that repeats this has closed no new call.
    total_usage: Value,
}

#[derive(Default)]
struct OpenCall {
    answer: MessageList,
    end: Option<Duration>,
    /// What has followed the answer, each with its time.
    inputs: Vec<(Vec<Message>, Option<Duration>)>,
}

impl Format for Codex<'_> {
    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        Ok(RecordGroup::whole(document))
    }

    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let transcript = Transcript::new("Codex", self.filler, notes);
        let mut rollout =
            Rollout { id: String::new(), transcript, open_call: None, total_usage: Value::Null };
        for &index in indices {
            document.read(index, notes, |mut line| rollout.add_line(&mut line))?;
        }
        rollout.close_call(RecordedUsage::default())?;
        Ok(Some(TimedTree::new(rollout.transcript.stream).without_start(rollout.id)))
    }
}

impl Rollout<'_> {
    fn add_line(&mut self, line: &mut Record) -> Result<()> {
        if !line.has("payload") {
            return self.add_early_line(line);
        }
        let time = line.take("timestamp");
        let time = || moment(&time, "timestamp", SECOND);
        let mut payload = line.take("payload");
        match line.take("type").as_str().unwrap_or("") {
            // A session that was forked has its parent's line after its own.
            "session_meta" if self.id.is_empty() => {
                self.id = id_text(&payload["id"]).unwrap_or_default();
                let system = payload["base_instructions"]["text"].as_str();
                let system = system.map(|text| Message::new(Role::System, text));
                self.transcript.add_all(Vec::from_iter(system), None)?;
            }
            "response_item" => self.add_item(payload, time()?, line)?,
            "event_msg" if payload["type"] == "token_count" && payload["info"].is_object() => {
                let info = &mut payload["info"];
                if info["total_token_usage"].is_null()
                    || info["total_token_usage"] != self.total_usage
                {
                    self.total_usage = info["total_token_usage"].take();
                    self.close_call(RecordedUsage::read(&info["last_token_usage"]))?;
                }
            }
            "compacted" => {
                self.close_call(RecordedUsage::default())?;
                let messages = match payload["replacement_history"].as_array() {
                    Some(items) => read_messages(items.clone(), line)?,
                    None => {
                        vec![Message::new(Role::User, payload["message"].as_str().unwrap_or(""))]
                    }
                };
                self.transcript.rewind(0);
                self.transcript.add_all(messages, time()?)?;
            }
            // Any other event repeats an item, or is bookkeeping.
            _ => line.ignore_rest(),
        }
        Ok(())
    }

    fn add_early_line(&mut self, line: &mut Record) -> Result<()> {
        if line.has("type") {
            return self.add_item(line.take_rest().into(), None, line);
        }
        if self.id.is_empty() {
            self.id = line.id(&["id"]).unwrap_or_default();
        }
        // The header's instructions are the user's, which the first item repeats.
        line.ignore(&["timestamp", "instructions"]);
        Ok(())
    }

    fn add_item(&mut self, item: Value, time: Option<Duration>, line: &Record) -> Result<()> {
        let kind = item["type"].as_str().unwrap_or("");
        // Codex keeps the state of the repository in such an item, and never sends it.
        if kind == "ghost_snapshot" {
            return Ok(());
        }
        let is_models =
            item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call");
        if !is_models {
            let messages = read_messages(vec![item], line)?;
            match &mut self.open_call {
                Some(call) => call.inputs.push((messages, time)),
                None => self.transcript.add_all(messages, time)?,
            }
            return Ok(());
        }
        if self.open_call.as_ref().is_some_and(|call| !call.inputs.is_empty()) {
            self.close_call(RecordedUsage::default())?;
        }
        let call = self.open_call.get_or_insert_default();
        call.end = time;
        call.answer.add_all(vec![item], line)
    }

    fn close_call(&mut self, usage: RecordedUsage) -> Result<()> {
        let Some(OpenCall { mut answer, end, inputs }) = self.open_call.take() else {
            return Ok(());
        };
        self.transcript.call(Call { answer: answer.messages.pop(), usage, end })?;
        for (messages, time) in inputs {
            self.transcript.add_all(messages, time)?;
        }
        Ok(())
    }
}
