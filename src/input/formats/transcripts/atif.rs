//! The Agent Trajectory Interchange Format, to which the records of many agents are converted.

use std::path::Path;

use serde_json::{Value, json};

use super::filler::Filler;
use super::transcript::{Call, Transcript};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::files::folder_of;
use crate::input::api::{MessageList, RecordedUsage, read_messages, take_tools_field, tool_call};
use crate::input::document::Document;
use crate::input::formats::format::Format;
use crate::input::images::embed_images;
use crate::input::notes::{self, Notes};
use crate::input::record::{JsonObject, Record};
use crate::input::timed_tree::{TimedStream, TimedTree};
use crate::input::values::{SECOND, normalize_numbers};

pub struct Atif<'a> {
    pub path: &'a Path,
    pub filler: &'a Filler<'a>,
}

pub fn is_atif(record: &JsonObject) -> bool {
    let version = record.get("schema_version").and_then(Value::as_str);
    record.contains_key("steps") && version.is_some_and(|version| version.starts_with("ATIF"))
}

struct Trajectory {
    stream: TimedStream,
    /// Each sub-agent has the number of its parent's calls that came before it.
    subagents: Vec<(usize, Trajectory)>,
}

/// The id of a sub-agent's trajectory, and the number of its parent's calls that came before it.
type Reference = (Value, usize);

impl Format for Atif<'_> {
    fn read(
        &self,
        document: &Document,
        indices: &[usize],
        notes: &Notes,
    ) -> Result<Option<Conversation>> {
        let Trajectory { stream, subagents } =
            document.read(indices[0], notes, |record| self.read_trajectory(record, notes))?;
        let id = stream.id.clone();
        let mut tree = TimedTree::new(stream);
        attach_all(&mut tree, 0, subagents, notes);
        Ok(Some(tree.without_start(id)))
    }
}

fn attach_all(
    tree: &mut TimedTree,
    parent: usize,
    subagents: Vec<(usize, Trajectory)>,
    notes: &Notes,
) {
    for (calls_before, Trajectory { stream, subagents }) in subagents {
        let has_calls = stream.len() > 0;
        let own = tree.attach(parent, stream, calls_before);
        if has_calls && own.is_none() {
            notes.add(notes::LOST_SUBAGENT);
        }
        attach_all(tree, own.unwrap_or(parent), subagents, notes);
    }
}

impl Atif<'_> {
    fn read_trajectory(&self, mut record: Record, notes: &Notes) -> Result<Trajectory> {
        let agent = record.take("agent");
        let mut transcript = Transcript::new(agent["name"].to_string(), self.filler, notes);
        transcript.fields =
            take_tools_field(&mut record.child(json!({"tools": agent["tool_definitions"]}))?)?;
        transcript.stream.id = record.id(&["trajectory_id", "session_id"]).unwrap_or_default();
        let mut references = Vec::new();
        for (index, step) in record.list("steps")?.into_iter().enumerate() {
            record
                .child(step)
                .and_then(|step| self.add_step(step, &mut transcript, &mut references))
                .map_err(|error| error.at(format!("step {}", index + 1)))?;
        }

        let mut subagents = Vec::new();
        for (index, own) in record.optional_list("subagent_trajectories")?.into_iter().enumerate() {
            let position = references.iter().position(|(id, _)| *id == own["trajectory_id"]);
            let calls_before = position.map_or(1, |position| references.remove(position).1);
            let own = record.child(own).and_then(|own| self.read_trajectory(own, notes));
            subagents.push((
                calls_before,
                own.map_err(|error| error.at(format!("sub-agent {}", index + 1)))?,
            ));
        }
        for _ in references {
            notes.add(notes::SUBAGENT_ELSEWHERE);
        }
        record.ignore(&["notes"]);
        Ok(Trajectory { stream: transcript.stream, subagents })
    }

    fn add_step(
        &self,
        mut step: Record,
        transcript: &mut Transcript,
        references: &mut Vec<Reference>,
    ) -> Result<()> {
        let time = step.moment(&["timestamp"], SECOND)?;
        let role = match step.take("source").as_str() {
            Some("agent") => "assistant",
            Some("user") => "user",
            Some("system") => "system",
            _ => return Err(Error::input("`source` must be system, user or agent")),
        };
        let call = |call: &Value| {
            tool_call(&call["tool_call_id"], &call["function_name"], &call["arguments"])
        };
        let calls: Vec<Value> = step.optional_list("tool_calls")?.iter().map(call).collect();
        let content = step.take("message");
        let item = json!({
            "role": role,
            "content": if content.is_null() { "".into() } else { content },
            "reasoning_content": step.take("reasoning_content"),
            "tool_calls": calls,
        });
        let mut list = MessageList::default();
        list.add_all(vec![item], &step)?;
        let observation = step.take("observation");
        let results = observation["results"].as_array().map_or(&[][..], Vec::as_slice);
        for (index, result) in
            results.iter().enumerate().filter(|(_, own)| !own["content"].is_null())
        {
            // An agent that has no tools shows the model its commands' output as the user's message.
            let is_result = result["source_call_id"].is_string() || index < calls.len();
            let role = if is_result { "tool" } else { "user" };
            let item = json!({"role": role, "tool_call_id": result["source_call_id"], "content": result["content"]});
            for message in read_messages(vec![item], &step)? {
                list.push(message);
            }
        }
        embed_images(list.messages.iter_mut(), folder_of(self.path))?;

        let mut messages: Vec<Message> = list.messages;
        let num_calls = normalize_numbers(step.take("llm_call_count"));
        let is_call = num_calls != 0 && step.peek("is_copied_context") != true;
        if step.peek("extra")["context_management"]["boundary"] == "replace" {
            // The step's own message only says that the context was replaced.
            messages.remove(0);
            transcript.rewind(0);
        } else if is_call && messages[0].role == Role::Assistant {
            let usage = RecordedUsage::read(&step.take("metrics"));
            transcript.call(Call { answer: Some(messages.remove(0)), usage, end: time })?;
        }
        transcript.add_all(messages, time)?;
        for own in
            results.iter().filter_map(|own| own["subagent_trajectory_ref"].as_array()).flatten()
        {
            references.push((own["trajectory_id"].clone(), transcript.stream.len()));
        }
        step.ignore(&["reasoning_effort"]);
        Ok(())
    }
}
