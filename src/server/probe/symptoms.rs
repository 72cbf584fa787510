//! What the outcome of a test request says of the server.

use crate::base::failure::Outcome;
use crate::transport::{ConnectErrorKind, Exchange};

/// The response's HTTP status, or None if there was no response.
pub fn status_code(exchange: &Exchange) -> Option<u16> {
    exchange.status.map(|status| status.as_u16())
}

/// How the request failed, or None if it succeeded.
pub fn failed_with(exchange: &Exchange) -> Option<Outcome> {
    exchange.failure.as_ref().map(|failure| failure.outcome)
}

pub fn failure_message(exchange: &Exchange) -> Option<&str> {
    exchange.failure.as_ref().map(|failure| failure.message.as_str())
}

pub fn is_unauthorized(exchange: &Exchange) -> bool {
    matches!(status_code(exchange), Some(401 | 403))
}

/// Whether the server has nothing at this URL that takes such a request.
pub fn is_not_found(exchange: &Exchange) -> bool {
    matches!(status_code(exchange), Some(404 | 405))
}

/// Whether the server may object to something in the request's body.
pub fn is_refusal(exchange: &Exchange) -> bool {
    matches!(status_code(exchange), Some(400 | 422))
        || failed_with(exchange) == Some(Outcome::StreamError)
}

/// Whether the server seems to be starting or busy, so that waiting may help.
pub fn is_not_ready(exchange: &Exchange) -> bool {
    if let Some(kind) = exchange.connect_error {
        return kind == ConnectErrorKind::NotListening;
    }
    // A container's port accepts connections, and drops them, before the server in it listens.
    matches!(failed_with(exchange), Some(Outcome::Timeout | Outcome::ConnectError))
        || matches!(status_code(exchange), Some(429 | 502..=504 | 529))
}

/// Whether a server that is ready failed in a way that the next request may not.
pub fn is_flaky(exchange: &Exchange) -> bool {
    exchange.connect_error.is_none() && exchange.is_worth_retrying() && !is_not_ready(exchange)
}
