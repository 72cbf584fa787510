//! How a request can end.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The reply had a finish reason or an end marker.
    #[default]
    Ok,
    /// There was no connection, or it broke before a response began.
    ConnectError,
    /// The request ran out of time.
    Timeout,
    /// The status was outside 200 to 299.
    HttpError,
    /// The server reported an error inside a response of HTTP 200.
    StreamError,
    /// The response began and stopped short of its end.
    Truncated,
    /// The response was not in the API's format, or was over a size limit.
    BadResponse,
    /// The request was in flight when the run was stopped.
    Cancelled,
}

impl Outcome {
    /// The outcome as the files spell it.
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

    /// Makes a failure with this outcome.
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { outcome: self, message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub outcome: Outcome,
    pub message: String,
}
