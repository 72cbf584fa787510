//! What happened in one attempt at a request.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use super::debug_log::DebugLog;
use super::inbox::Arrival;
use crate::base::clock::Time;
use crate::base::failure::{Failure, Outcome};
use crate::dialect::{Body, Lengths, Reply};

/// The client errors that a later attempt may get past: Request Timeout, Conflict, Too Early and
/// Too Many Requests.
const TRANSIENT_CLIENT_ERRORS: [u16; 4] = [408, 409, 425, 429];

#[derive(Debug, Default)]
pub struct Exchange {
    pub failure: Option<Failure>,
    /// Why no connection could be opened.
    pub connect_error: Option<ConnectErrorKind>,
    pub status: Option<StatusCode>,
    /// How long the server asked the client to wait before it tries again.
    pub retry_after: Option<Duration>,
    /// The replica that answered, if a response header names it.
    pub replica: Option<String>,
    /// The answer lengths that the request's body asked for.
    pub lengths: Lengths,
    /// The time spent on opening a connection, or on testing a kept one.
    pub connecting: Duration,
    /// The moment before the request's first byte was written, or None if the request never left.
    pub written: Option<Time>,
    /// When the reply ended or the attempt failed.
    pub ended: Time,
    /// When the wait for the end of the HTTP body was over. A body that goes on after the stream's
    /// end marker holds up the next request.
    pub body_ended: Time,
    /// The read that brought the first output, or the last read if there was no output.
    pub first_read: Option<Arrival>,
    pub reply: Reply,
    /// Whether the connection outlived the reply. Only the probe waits to see.
    pub keeps_connections: Option<bool>,
    /// The transcript for `--debug`.
    pub debug_log: Option<DebugLog>,
    /// The request's body and the response's body, for `--save-payloads`.
    pub bodies: Option<(Body, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectErrorKind {
    /// Nothing answers at the address, perhaps because the server is still starting.
    NotListening,
    UnknownHost,
    Certificate,
    /// The TLS handshake failed for another reason than the certificate.
    Handshake,
    Proxy,
    /// This machine has run out of file descriptors or of ports.
    OwnLimit,
}

impl Exchange {
    /// Keeps a piece of the response's body for `--debug` and `--save-payloads`.
    pub(super) fn save_response_bytes(&mut self, bytes: &[u8], written: Option<Time>) {
        if let Some(debug_log) = &mut self.debug_log {
            debug_log.add_body(bytes, self.ended, written);
        }
        if let Some((_, response)) = &mut self.bodies {
            response.extend_from_slice(bytes);
        }
    }

    /// Whether nothing listened, so that the request never left.
    pub fn was_refused(&self) -> bool {
        self.connect_error == Some(ConnectErrorKind::NotListening)
    }

    /// Whether a gateway, a proxy or a container's port answered for a server that it lacks.
    pub fn found_server_unavailable(&self) -> bool {
        let Some(failure) = &self.failure else { return false };
        if let Some(status) = self.status {
            return matches!(status.as_u16(), 502..=504);
        }
        failure.outcome == Outcome::ConnectError
            && self.connect_error != Some(ConnectErrorKind::OwnLimit)
    }

    /// Whether the request failed, and could succeed later.
    pub fn is_worth_retrying(&self) -> bool {
        self.failure.is_some() && !self.status.is_some_and(is_permanent_failure)
    }
}

fn is_permanent_failure(status: StatusCode) -> bool {
    if TRANSIENT_CLIENT_ERRORS.contains(&status.as_u16()) {
        return false;
    }
    status.is_redirection() || status.is_client_error()
}

/// The wait that a response's headers ask for, in milliseconds, in seconds or until a date.
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    if let Some(text) = header_text(headers, "retry-after-ms")
        && let Some(wait) = parse_duration(text, 0.001)
    {
        return Some(wait);
    }
    let text = header_text(headers, "retry-after")?;
    if let Some(wait) = parse_duration(text, 1.0) {
        return Some(wait);
    }
    let date = httpdate::parse_http_date(text).ok()?;
    Some(date.duration_since(now).unwrap_or_default())
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let text = headers.get(name)?.to_str().ok()?;
    Some(text.trim())
}

fn parse_duration(text: &str, seconds_per_unit: f64) -> Option<Duration> {
    let units: f64 = text.parse().ok()?;
    Duration::try_from_secs_f64(units * seconds_per_unit).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_milliseconds_seconds_or_a_date() {
        let wait = |pairs: &[(&'static str, &str)]| {
            let headers = pairs
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
                .collect();
            retry_after(&headers, SystemTime::UNIX_EPOCH).map(|wait| wait.as_millis())
        };
        assert_eq!(wait(&[("retry-after", "2"), ("retry-after-ms", "250")]), Some(250));
        assert_eq!(wait(&[("retry-after", "1.5")]), Some(1500));
        assert_eq!(wait(&[("retry-after", "Thu, 01 Jan 1970 00:00:07 GMT")]), Some(7000));
        assert_eq!(
            ["-1", "NaN", "1e300", "soon"].map(|value| wait(&[("retry-after", value)])),
            [None; 4]
        );
    }
}
