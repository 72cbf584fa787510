//! What `--save-payloads` keeps of an attempt.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Payload {
    /// These three name its record.
    pub conversation_id: String,
    pub turn: u32,
    pub attempt: u32,
    /// Both bodies as text, as they were on the wire but for secrets.
    pub request: String,
    pub response: String,
    /// The first choice's content.
    pub answer: String,
    /// From written to each chunk that carried output.
    pub chunk_times_ms: Vec<f64>,
}
