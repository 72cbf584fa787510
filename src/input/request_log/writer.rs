//! Writing a request log that reads back as the same requests, with the same ids and times.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::base::clock::millis;
use crate::base::conversation::{Conversation, Turn};
use crate::base::error::Result;
use crate::base::files;
use crate::base::logged_prompt::MessageGroup;
use crate::input::record::JsonObject;
use crate::input::values::is_since_epoch;

/// A time that does not count from 1970 is moved to 2020, so that no reader has to guess its unit.
const YEAR_2020: Duration = Duration::from_secs(1_577_836_800);

pub struct LoggedSession {
    pub id: String,
    /// The times of one stream's requests, if those are known.
    pub starts: Vec<Duration>,
}

/// Each stream must be logged.
pub fn write_request_log(
    path: &Path,
    streams: impl Iterator<Item = (Conversation, LoggedSession)>,
) -> Result<()> {
    files::replace(path, |writer| {
        for (stream, session) in streams {
            write_stream(writer, &stream, &session)?;
        }
        Ok(())
    })
}

fn write_stream(
    writer: &mut impl Write,
    stream: &Conversation,
    session: &LoggedSession,
) -> io::Result<()> {
    let mut groups: Vec<MessageGroup> = Vec::new();
    let mut fields = &stream.fields;
    for (index, turn) in stream.turns.iter().enumerate() {
        let logged = turn.logged_prompt.as_ref().expect("the stream is logged");
        groups.truncate(logged.kept);
        groups.extend_from_slice(&logged.added);
        fields = turn.new_fields().unwrap_or(fields);

        let mut line = json!({"session_id": session.id});
        if let Some(&start) = session.starts.get(index) {
            let since_epoch = if is_since_epoch(start) { start } else { YEAR_2020 + start };
            line["timestamp"] = since_epoch.as_secs_f64().into();
        } else if index > 0
            && let Some(delay) = turn.delay
        {
            line["delay"] = millis(delay).into();
        }
        if let Some(latency) = turn.recorded_latency {
            line["latency_ms"] = millis(latency).into();
        }
        line["request"] = request(&groups, fields, turn);
        if let Some(answer) = &turn.answer {
            line["response"]["choices"] = json!([{"message": answer}]);
        }
        if let Some(tokens) = turn.answer_tokens {
            // A server counts the tokens of all the choices together.
            let choices = fields.get("n").and_then(Value::as_u64).unwrap_or(1);
            line["response"]["usage"] =
                json!({"completion_tokens": choices.saturating_mul(tokens.into())});
        }
        serde_json::to_writer(&mut *writer, &line)?;
        writer.write_all(b"\n")?;
    }
    Ok(())
}

fn request(groups: &[MessageGroup], fields: &JsonObject, turn: &Turn) -> Value {
    let messages = Vec::from_iter(groups.iter().flat_map(|group| group.iter()));
    let mut request = JsonObject::from_iter([("messages".to_owned(), json!(messages))]);
    request.extend(fields.clone());
    if let Some(limit) = turn.max_tokens {
        request.insert("max_tokens".into(), limit.into());
    }
    request.into()
}
