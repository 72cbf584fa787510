//! What `--save-payloads` keeps of an attempt.

use serde::{Deserialize, Serialize};

/// The conversation's id, the turn and the attempt together name the payload's record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Payload {
    pub conversation_id: String,
    pub turn: u32,
    pub attempt: u32,
    /// The request's body as text, as it was on the wire but for secrets.
    pub request: String,
    /// The response's body as text, as it was on the wire but for secrets.
    pub response: String,
    /// The content of the reply's first choice.
    pub answer: String,
    /// The time from writing the request to each chunk that carried output.
    pub chunk_times_ms: Vec<f64>,
}
