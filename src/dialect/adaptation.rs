//! The changes to requests that the probe can find a server to need.

use serde::{Deserialize, Serialize};

/// A change to every request, for a server that refuses the request otherwise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Adaptation {
    /// Leaves out the field of this name.
    Omit(String),
    /// Sends `max_tokens` under the name `max_completion_tokens`.
    UseMaxCompletionTokens,
}

impl Adaptation {
    /// The field that the server objects to.
    pub fn field(&self) -> &str {
        match self {
            Adaptation::Omit(field) => field,
            Adaptation::UseMaxCompletionTokens => "max_tokens",
        }
    }
}
