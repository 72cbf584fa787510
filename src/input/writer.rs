//! Writing conversations JSON that reads back as the same requests.

use std::io::Write;
use std::path::Path;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::formats::usual_request_points;
use crate::base::conversation::{Conversation, Message};
use crate::base::error::Result;
use crate::base::files;

/// Beyond `id` and `messages`, a key appears only where it is needed.
#[derive(Serialize)]
struct Saved {
    id: String,
    messages: Vec<Message>,
    #[serde(flatten)]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requests_after: Option<Vec<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated_tokens: Option<Vec<Option<u32>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delays_sec: Option<Vec<Option<f64>>>,
}

impl From<Conversation> for Saved {
    fn from(Conversation { id, turns, fields }: Conversation) -> Self {
        let lengths: Vec<_> = turns.iter().map(|turn| turn.generated_tokens).collect();
        let delays: Vec<_> =
            turns.iter().map(|turn| turn.delay.map(|delay| delay.as_secs_f64())).collect();
        let (mut messages, mut points) = (Vec::new(), Vec::new());
        for turn in turns {
            messages.extend(turn.prompt);
            points.push(messages.len());
            messages.extend(turn.answer);
        }
        let requests_after =
            (points != usual_request_points(&messages, !fields.is_empty())).then_some(points);
        Self {
            id,
            messages,
            fields,
            requests_after,
            generated_tokens: lengths.iter().any(Option::is_some).then_some(lengths),
            delays_sec: delays.iter().any(Option::is_some).then_some(delays),
        }
    }
}

/// One at a time, so that a trace's text need never be in memory together.
pub fn write_conversations(
    path: &Path,
    conversations: impl IntoIterator<Item = Conversation>,
) -> Result<()> {
    files::replace(path, |writer| {
        serde_json::Serializer::pretty(&mut *writer)
            .collect_seq(conversations.into_iter().map(Saved::from))?;
        writer.write_all(b"\n")
    })
}
