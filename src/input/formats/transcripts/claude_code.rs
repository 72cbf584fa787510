//! Claude Code's sessions: a line for each message, and a file for each sub-agent.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::filler::Filler;
use super::transcript::{Call, Transcript};
use crate::base::conversation::{Conversation, Message};
use crate::base::error::{Error, Result};
use crate::input::api::{MessageList, RecordedUsage};
use crate::input::document::{Document, Origin};
use crate::input::formats::format::{Format, RecordGroup};
use crate::input::notes::{self, Notes};
use crate::input::record::{JsonObject, Record};
use crate::input::timed_tree::{TimedStream, TimedTree};
use crate::input::values::SECOND;
use crate::input::{file, folder};

pub struct ClaudeCode<'a> {
    pub path: &'a Path,
    pub filler: &'a Filler<'a>,
}

/// A session may open with many lines of bookkeeping, and may have no other.
pub fn is_claude_code(record: &JsonObject) -> bool {
    let kind = record.get("type").and_then(Value::as_str);
    let has = |key| record.contains_key(key);
    kind.is_some() && (has("sessionId") || has("leafUuid") || kind == Some("file-history-snapshot"))
}

/// One agent's lines, with those of each call gathered at the first of them.
#[derive(Default)]
struct Agent {
    name: String,
    steps: Vec<Step>,
    /// The key is the id of a call's message.
    step_of_call: HashMap<String, usize>,
    /// The key is a line's `uuid`. Bookkeeping belongs to the step before it.
    step_of_line: HashMap<String, usize>,
}

enum Step {
    /// `after` is the step that the user's message follows, which an edit makes an earlier one.
    Input {
        messages: Vec<Message>,
        time: Option<Duration>,
        after: Option<usize>,
    },
    Call {
        parts: MessageList,
        usage: RecordedUsage,
        end: Option<Duration>,
    },
    /// The history starts afresh, after a compaction or an edit of the first message.
    Restart,
}

#[derive(Default)]
struct Session {
    id: Option<String>,
    /// The main agent comes first.
    agents: Vec<Agent>,
    /// A session that is resumed may repeat its lines.
    seen: HashSet<String>,
}

impl Format for ClaudeCode<'_> {
    fn groups(&self, document: &Document) -> Result<Vec<RecordGroup>> {
        Ok(RecordGroup::whole(document))
    }

    fn read(
        &self,
        document: &Document,
        _: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let mut session = Session { agents: vec![Agent::default()], ..Session::default() };
        session.add_lines(document, notes)?;
        let of_subagents = self.path.with_extension("").join("subagents");
        for path in folder::list(&of_subagents).map(|listing| listing.files).unwrap_or_default() {
            if path.extension().is_some_and(|own| own == "json") {
                continue;
            }
            let text = file::read_text(&path)?;
            if text.trim().is_empty() {
                continue;
            }
            let at_file = |error: Error| error.at(path.display());
            let lines = Document::parse(&text, Origin::Text).map_err(at_file)?;
            if lines.cut_error().is_some() {
                notes.add(notes::CUT_LINE);
            }
            session.add_lines(&lines, notes).map_err(at_file)?;
        }

        let mut streams = Vec::new();
        for (index, agent) in session.agents.into_iter().enumerate() {
            let kind = if index == 0 { "Claude Code" } else { "Claude Code's sub-agent" };
            streams.push(agent.into_stream(Transcript::new(kind, self.filler, notes))?);
        }
        // A sub-agent's file may be given by itself.
        let mut streams = streams.into_iter().filter(|stream| stream.len() > 0);
        let mut tree = TimedTree::new(streams.next().unwrap_or_default());
        for stream in streams {
            tree.attach(0, stream, 1);
        }
        Ok(Some(tree.without_start(session.id.unwrap_or_default())))
    }
}

impl Session {
    fn add_lines(&mut self, document: &Document, notes: &Notes) -> Result<()> {
        for index in 0..document.len() {
            document.read(index, notes, |mut line| {
                let added = self.add_line(&mut line);
                // The rest is bookkeeping, or repeats the message for the screen.
                line.ignore_rest();
                added
            })?;
        }
        Ok(())
    }

    fn add_line(&mut self, line: &mut Record) -> Result<()> {
        self.id = self.id.take().or(line.id(&["sessionId"]));
        let uuid = line.id(&["uuid"]);
        if uuid.as_ref().is_some_and(|uuid| !self.seen.insert(uuid.clone())) {
            return Ok(());
        }
        let parent = line.id(&["parentUuid"]);
        let agent = self.agent_of(line, parent.as_deref());
        if parent.is_none() && uuid.is_some() && line.peek("type") == "user" {
            agent.steps.push(Step::Restart);
        }
        let after = parent.and_then(|parent| agent.step_of_line.get(&parent).copied());
        let step = agent.add_line(line, after)?.or(after);
        agent.step_of_line.extend(uuid.zip(step));
        Ok(())
    }

    /// Older versions keep a sub-agent's lines in the session's file, tied only by their parents.
    fn agent_of(&mut self, line: &mut Record, parent: Option<&str>) -> &mut Agent {
        if line.peek("isSidechain") != true {
            return &mut self.agents[0];
        }
        let name = line.id(&["agentId"]).unwrap_or_default();
        let is_own = |agent: &Agent| match parent {
            _ if !name.is_empty() => agent.name == name,
            Some(parent) => agent.step_of_line.contains_key(parent),
            None => false,
        };
        let position = self.agents[1..].iter().rposition(is_own).map(|position| position + 1);
        let position = position.unwrap_or_else(|| {
            self.agents.push(Agent { name, ..Agent::default() });
            self.agents.len() - 1
        });
        &mut self.agents[position]
    }
}

impl Agent {
    /// Returns the step that the line belongs to, unless it is bookkeeping.
    fn add_line(&mut self, line: &mut Record, after: Option<usize>) -> Result<Option<usize>> {
        let kind = line.take("type");
        // The program writes its own errors as the assistant's messages.
        let is_message = line.has("message") && line.peek("message")["model"] != "<synthetic>";
        if kind == "assistant" && is_message {
            return self.add_to_call(line).map(Some);
        } else if kind == "user" && is_message {
            let mut list = MessageList::default();
            list.add_all(vec![line.take("message")], line)?;
            // The results of parallel calls each name their own call as their parent.
            let is_result = list.messages.iter().any(|message| message.tool_call_id.is_some());
            let after = if is_result || line.peek("isMeta") == true { None } else { after };
            let time = line.moment(&["timestamp"], SECOND)?;
            self.steps.push(Step::Input { messages: list.messages, time, after });
        } else if line.peek("subtype") == "compact_boundary" {
            self.steps.push(Step::Restart);
        } else {
            return Ok(None);
        }
        Ok(Some(self.steps.len() - 1))
    }

    fn add_to_call(&mut self, line: &mut Record) -> Result<usize> {
        let message = line.take("message");
        let mut message = line.child(message)?;
        let position = match message.id(&["id"]) {
            Some(id) => *self.step_of_call.entry(id).or_insert(self.steps.len()),
            None => self.steps.len(),
        };
        if position == self.steps.len() {
            let usage = RecordedUsage::default();
            self.steps.push(Step::Call { parts: MessageList::default(), usage, end: None });
        }
        if let Step::Call { parts, usage, end } = &mut self.steps[position] {
            // The count of output grows from one of a call's lines to the next.
            let own = RecordedUsage::read(&message.take("usage"));
            if own.output >= usage.output {
                *usage = own;
            }
            *end = line.moment(&["timestamp"], SECOND)?.max(*end);
            let item =
                json!({"type": "message", "role": "assistant", "content": message.take("content")});
            parts.add_all(vec![item], line)?;
        }
        message.ignore_rest();
        Ok(position)
    }

    fn into_stream(self, mut transcript: Transcript) -> Result<TimedStream> {
        // Each step has the history's position at its end.
        let mut positions = Vec::new();
        // A user's message that follows a step before this one has undone the calls after that step.
        let mut latest_call = 0;
        let mut latest_restart = 0;
        for (index, step) in self.steps.into_iter().enumerate() {
            match step {
                Step::Input { messages, time, after } => {
                    if let Some(after) =
                        after.filter(|after| (latest_restart..latest_call).contains(after))
                    {
                        transcript.rewind(positions[after]);
                        latest_call = after;
                    }
                    transcript.add_all(messages, time)?;
                }
                Step::Call { mut parts, usage, end } => {
                    transcript.call(Call { answer: parts.messages.pop(), usage, end })?;
                    latest_call = index;
                }
                Step::Restart => {
                    transcript.rewind(0);
                    latest_restart = index;
                }
            }
            positions.push(transcript.position());
        }
        transcript.stream.id = self.name;
        Ok(transcript.stream)
    }
}
