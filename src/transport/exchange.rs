//! What happened in one attempt at a request.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode};

use super::debug_log::DebugLog;
use super::inbox::Arrival;
use crate::base::clock::Time;
use crate::base::failure::Failure;
use crate::dialect::{Body, Lengths, Reply};

#[derive(Debug, Default)]
pub struct Exchange {
    pub failure: Option<Failure>,
    /// Why there was no connection.
    pub obstacle: Option<Obstacle>,
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
    pub replica: Option<String>,
    /// As the body asked for them.
    pub lengths: Lengths,
    pub connecting: Duration,
    /// None if the request never left.
    pub written: Option<Time>,
    pub ended: Time,
    /// A body that goes on after its end marker holds up the next request.
    pub trailed_until: Time,
    /// The read that brought the first output, or else the last one.
    pub first_read: Option<Arrival>,
    pub reply: Reply,
    /// Whether the connection outlived the reply. Only the probe waits to see.
    pub keeps_connections: Option<bool>,
    /// With `--debug`.
    pub debug_log: Option<DebugLog>,
    /// With `--save-payloads`, the request's body and the response's.
    pub bodies: Option<(Body, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// Nothing answers there, perhaps not yet.
    NotListening,
    UnknownHost,
    Certificate,
    /// Any other failure of the TLS handshake.
    Handshake,
    Proxy,
}

impl Exchange {
    /// Keeps a piece of the response for the flags that want it.
    pub fn witness(&mut self, bytes: &[u8], written: Option<Time>) {
        self.debug_log.iter_mut().for_each(|debug_log| debug_log.body(bytes, self.ended, written));
        self.bodies.iter_mut().for_each(|(_, response)| response.extend_from_slice(bytes));
    }

    /// Whether the same request could succeed later.
    pub fn is_worth_retrying(&self) -> bool {
        let is_final =
            |status: u16| (300..500).contains(&status) && ![408, 409, 425, 429].contains(&status);
        self.failure.is_some() && !self.status.is_some_and(|status| is_final(status.as_u16()))
    }
}

pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let span =
        |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let until_date = || {
        Some(
            httpdate::parse_http_date(text("retry-after")?)
                .ok()?
                .duration_since(now)
                .unwrap_or_default(),
        )
    };
    span("retry-after-ms", 0.001).or_else(|| span("retry-after", 1.0)).or_else(until_date)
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
