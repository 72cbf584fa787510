//! Writing conversations JSON that reads back as the same requests.

use std::io::Write;
use std::path::Path;

use serde::{Serialize, Serializer};

use super::document::JsonObject;
use super::formats::default_request_points;
use crate::base::conversation::{Conversation, Message};
use crate::base::error::Result;
use crate::base::files;
use crate::base::tree::Launch;

/// One record of the file. Beyond `id` and `messages`, a key appears only where it is needed.
#[derive(Serialize)]
struct WrittenConversation {
    id: String,
    messages: Vec<Message>,
    /// The conversation's own request fields, such as `tools`.
    #[serde(flatten)]
    fields: JsonObject,
    /// The counts of messages after which a request is sent, if a reader would assume others.
    #[serde(skip_serializing_if = "Option::is_none")]
    requests_after: Option<Vec<usize>>,
    /// For each turn, the length that its answer was generated at.
    #[serde(skip_serializing_if = "Option::is_none")]
    generated_tokens: Option<Vec<Option<u32>>>,
    /// For each turn, the recorded wait before it.
    #[serde(skip_serializing_if = "Option::is_none")]
    delays_sec: Option<Vec<Option<f64>>>,
    /// A sub-agent starts after the answer to this turn of its parent. Turns count from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    after_turn: Option<usize>,
    /// This turn of its parent waits for a sub-agent, unless that stays in the background.
    #[serde(skip_serializing_if = "Option::is_none")]
    before_turn: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subagents: Vec<WrittenConversation>,
}

impl From<Conversation> for WrittenConversation {
    fn from(mut tree: Conversation) -> Self {
        let joins = std::mem::take(&mut tree.joins);
        let launches: Vec<Launch> = tree.subagents.iter().map(|own| own.launch).collect();
        let mut written: Vec<Self> = tree.into_streams().map(Self::of_stream).collect();
        // A sub-agent comes after its parent, so it is whole by the time that it is moved there.
        for Launch { parent, .. } in launches.into_iter().rev() {
            let mut subagent = written.pop().expect("each launch has its stream");
            let join = joins.iter().find(|join| join.awaited.stream == written.len());
            subagent.after_turn = Some(parent.turn + 1);
            subagent.before_turn = join.map(|join| join.held.turn + 1);
            written[parent.stream].subagents.insert(0, subagent);
        }
        written.remove(0)
    }
}

impl WrittenConversation {
    fn of_stream(conversation: Conversation) -> Self {
        let Conversation { id, turns, fields, .. } = conversation;
        let mut messages = Vec::new();
        let mut request_points = Vec::new();
        let mut generated_tokens = Vec::new();
        let mut delays_sec = Vec::new();
        for turn in turns {
            generated_tokens.push(turn.generated_tokens);
            delays_sec.push(turn.delay.map(|delay| delay.as_secs_f64()));
            messages.extend(turn.prompt);
            request_points.push(messages.len());
            if let Some(answer) = turn.answer {
                messages.push(answer);
            }
        }
        let default_points = default_request_points(&messages, !fields.is_empty());
        let requests_after =
            if request_points == default_points { None } else { Some(request_points) };
        Self {
            id,
            messages,
            fields,
            requests_after,
            generated_tokens: omit_if_all_none(generated_tokens),
            delays_sec: omit_if_all_none(delays_sec),
            after_turn: None,
            before_turn: None,
            subagents: Vec::new(),
        }
    }
}

fn omit_if_all_none<T>(values: Vec<Option<T>>) -> Option<Vec<Option<T>>> {
    if values.iter().all(Option::is_none) { None } else { Some(values) }
}

/// Writes the conversations one at a time, so that a trace's text is never all in memory at once.
pub fn write_conversations(
    path: &Path,
    conversations: impl IntoIterator<Item = Conversation>,
) -> Result<()> {
    files::replace(path, |writer| {
        let records = conversations.into_iter().map(WrittenConversation::from);
        serde_json::Serializer::pretty(&mut *writer).collect_seq(records)?;
        writer.write_all(b"\n")
    })
}
