//! One exchange as a line of the log, without any credential.

use serde_json::{Map, Value, json};

use super::capture::Capture;
use super::credentials::take_credentials;
use crate::base::clock::millis;
use crate::input::{unpack, whole_reply};
use crate::transport::Secrets;

/// Each line starts so, which tells a log that may be added to from any other file.
pub const LINE_START: &str = "{\"convbench_record\":";
/// Applications name their sessions to a router in these headers.
const SESSION_HEADERS: [&str; 4] =
    ["x-session-id", "session_id", "session-id", "x-claude-code-session-id"];
/// The rest of a reply repeats the request, with whatever that held.
const REPLY_FIELDS: [&str; 10] = [
    "id",
    "model",
    "role",
    "choices",
    "content",
    "output",
    "status",
    "stop_reason",
    "usage",
    "error",
];

/// Returns None for an exchange that holds no prompt.
pub fn to_line(capture: &Capture, request: &[u8], response: &[u8]) -> Option<Value> {
    let mut request: Map<String, Value> =
        serde_json::from_slice(&unpack(request.into()).ok()?).ok()?;
    if !["messages", "input", "prompt"].into_iter().any(|key| request.contains_key(key)) {
        return None;
    }
    let secrets =
        Secrets::of_request(&capture.headers, &capture.url, take_credentials(&mut request));

    let mut line = json!({"convbench_record": 1, "timestamp": capture.timestamp.to_string(), "url": capture.url.path()});
    let session = SESSION_HEADERS.iter().find_map(|name| capture.headers.get(*name)?.to_str().ok());
    if let Some(session) = session {
        line["session_id"] = session.into();
    }
    line["latency_ms"] = millis(capture.ended? - capture.began).into();
    line["status"] = capture.status.map(|status| status.as_u16()).into();
    line["request"] = request.into();
    let response = unpack(response.into()).unwrap_or_default();
    match (&capture.error, capture.status) {
        (Some(error), _) => line["error"] = secrets.scrub(error).into(),
        (None, None) => line["error"] = "the application hung up before the reply".into(),
        (None, Some(status)) if !status.is_success() => {
            line["error"] = secrets.quote(&String::from_utf8_lossy(&response), 500).into();
        }
        (None, Some(_)) => {
            if let Some(Value::Object(mut reply)) = whole_reply(&response) {
                reply.retain(|name, _| REPLY_FIELDS.contains(&name.as_str()));
                line["response"] = reply.into();
            }
        }
    }
    secrets.scrub_prose_json(&mut line);
    Some(line)
}
