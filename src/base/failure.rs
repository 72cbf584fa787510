//! How a request can end.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    /// No connection, or it broke before a response began.
    ConnectError,
    Timeout,
    HttpError,
    /// An error inside HTTP 200.
    StreamError,
    /// The response began and stopped short of its end.
    Truncated,
    BadResponse,
    Cancelled,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Outcome::Ok => "ok",
            Outcome::ConnectError => "connect_error",
            Outcome::Timeout => "timeout",
            Outcome::HttpError => "http_error",
            Outcome::StreamError => "stream_error",
            Outcome::Truncated => "truncated",
            Outcome::BadResponse => "bad_response",
            Outcome::Cancelled => "cancelled",
        }
    }

    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { outcome: self, message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub outcome: Outcome,
    pub message: String,
}
