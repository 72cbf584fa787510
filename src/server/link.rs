//! A client's line to the server: one request at a time, timed, on a connection that is kept.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;

use super::Target;
use super::connection::Connection;
use super::socket::Arrival;
use crate::base::clock::Time;
use crate::base::error::root_cause;
use crate::base::failure::{Failure, Outcome};
use crate::dialect::{Ask, Body, Decoder, Reply, Speaker, error_message};

/// vLLM, SGLang and llama.cpp close a connection that has been idle for five seconds.
const LONGEST_IDLE: Duration = Duration::from_secs(4);
/// How long the end of the HTTP body may trail the stream's end marker.
const LONGEST_TRAIL: Duration = Duration::from_millis(250);
const SHORT_BODY_BYTES: usize = 64 << 10;

/// What happened in one attempt.
#[derive(Debug, Default)]
pub struct Exchange {
    pub failure: Option<Failure>,
    pub status: Option<StatusCode>,
    pub retry_after: Option<Duration>,
    pub connecting: Duration,
    /// None if the request never left.
    pub written: Option<Time>,
    pub ended: Time,
    /// The read that brought the first output, or else the last one.
    pub first_read: Option<Arrival>,
    pub reply: Reply,
}

pub struct Link<'a> {
    target: &'a Target,
    speaker: &'a Speaker,
    connection: Option<Connection>,
    idle_since: Time,
    /// This server leaves the body open after its end marker, so waiting is of no use.
    body_trails: bool,
}

impl Exchange {
    /// Whether the same request could succeed later.
    pub fn is_worth_retrying(&self) -> bool {
        let refused = |status: StatusCode| {
            status.as_u16() < 500 && ![200, 408, 409, 425, 429].contains(&status.as_u16())
        };
        self.failure.is_some() && !self.status.is_some_and(refused)
    }
}

impl<'a> Link<'a> {
    pub fn new(target: &'a Target, speaker: &'a Speaker) -> Self {
        Self { target, speaker, connection: None, idle_since: Time::default(), body_trails: false }
    }

    /// Ends by `timeout`, or as soon as `cancelled` does.
    pub async fn exchange(
        &mut self,
        ask: &Ask<'_>,
        timeout: Duration,
        cancelled: impl Future,
    ) -> Exchange {
        let mut exchange = Exchange::default();
        let mut decoder = self.speaker.decoder();
        let ended = tokio::select! {
            biased;
            ended = self.converse(ask, &mut exchange, &mut decoder) => ended,
            _ = cancelled => Err(Outcome::Cancelled.because("the run was stopped")),
            _ = tokio::time::sleep(timeout) => Err(Outcome::Timeout.because(format!("no end within {timeout:?}"))),
        };
        exchange.written =
            self.connection.as_ref().and_then(|connection| connection.marks.written.get());
        // Once the end marker is in, a timeout or a cancel can only have cut the wait for the trail.
        if let Err(failure) = ended {
            self.connection = None;
            let was_waiting = matches!(failure.outcome, Outcome::Timeout | Outcome::Cancelled);
            if !(was_waiting && decoder.reply.done) {
                exchange.ended = if was_waiting || exchange.status.is_none() {
                    Time::now()
                } else {
                    exchange.ended
                };
                exchange.failure = Some(failure);
            }
        }
        self.idle_since = exchange.ended;
        exchange.reply = decoder.reply;
        exchange
    }

    /// An error leaves the connection unfit for reuse.
    async fn converse(
        &mut self,
        ask: &Ask<'_>,
        exchange: &mut Exchange,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Failure> {
        self.drop_unless_reusable().await;
        let (head, mut body) =
            self.send(ask.conversation_id, self.speaker.body(ask)?, exchange).await?.into_parts();
        let connection = self.connection.as_mut().expect("it has just answered");
        exchange.status = Some(head.status);
        exchange.ended = last_arrival(connection).at;
        if !head.status.is_success() {
            exchange.retry_after = retry_after(&head.headers);
            let (text, is_whole) = read_short_body(connection, body).await;
            exchange.failure = Some(Outcome::HttpError.because(error_message(&text)));
            // Only what follows a success tells whether the server keeps connections.
            if !is_whole || self.target.keeps_connections.get() != Some(true) {
                connection.close();
            }
            return Ok(());
        }

        let cut = read_reply(connection, &mut body, exchange, decoder).await?;
        decoder.finish(exchange.ended, cut)?;
        let drain = async { while let Some(Ok(_)) = connection.drive(body.frame()).await {} };
        let patience = if self.body_trails { Duration::ZERO } else { LONGEST_TRAIL };
        if tokio::time::timeout(patience, drain).await.is_err() {
            self.body_trails = true;
            connection.close();
        }
        Ok(())
    }

    /// llama.cpp promises to keep a connection, and closes it after each stream. A request sent
    /// into that close can't be told from one that the server dropped, so the first reuse is tried
    /// with a request that doesn't matter.
    pub async fn drop_unless_reusable(&mut self) {
        const PATIENCE: Duration = Duration::from_secs(2);
        let keeps = &self.target.keeps_connections;
        let is_fresh = Time::now() - self.idle_since < LONGEST_IDLE;
        let Some(mut connection) =
            self.connection.take().filter(|kept| is_fresh && !kept.is_closed())
        else {
            return;
        };
        if keeps.get().is_none() {
            let answered =
                tokio::time::timeout(PATIENCE, connection.send(self.target.idle_request())).await;
            let response = answered.ok().and_then(Result::ok);
            keeps.set(Some(response.is_some()));
            let Some(response) = response else { return };
            if !read_short_body(&mut connection, response.into_body()).await.1 {
                return;
            }
        }
        connection.marks.reset();
        self.connection = Some(connection).filter(|_| keeps.get() == Some(true));
    }

    /// Sends again on a new connection if a kept one turns out to have been closed first. The
    /// server never saw that request, so it is neither a failure nor a duplicate.
    async fn send(
        &mut self,
        conversation_id: &str,
        body: Body,
        exchange: &mut Exchange,
    ) -> Result<Response<Incoming>, Failure> {
        let target = self.target;
        let request = |body| target.request(conversation_id, Full::new(body));
        let broke = |error: hyper::Error| match error.is_parse() {
            true => Outcome::BadResponse.because(format!("the reply is not HTTP: {error}")),
            false => Outcome::ConnectError
                .because(format!("the connection broke before a response: {}", root_cause(&error))),
        };
        if let Some(kept) = &mut self.connection {
            match kept.send(request(body.clone())).await {
                Err(_) if kept.marks.written.get().is_none() || kept.marks.crossed_close.get() => {
                    self.connection = None
                }
                response => return response.map_err(broke),
            }
        }
        let began = Time::now();
        let opened = Connection::open(target).await;
        exchange.connecting = Time::now() - began;
        self.connection.insert(opened?).send(request(body)).await.map_err(broke)
    }
}

/// Feeds the decoder up to the end marker or the body's end. Returns why the body broke off, if it did.
async fn read_reply(
    connection: &mut Connection,
    body: &mut Incoming,
    exchange: &mut Exchange,
    decoder: &mut Decoder<'_>,
) -> Result<Option<String>, Failure> {
    while !decoder.reply.done {
        let frame = match connection.drive(body.frame()).await {
            Some(Ok(frame)) => frame,
            Some(Err(error)) => return Ok(Some(root_cause(&error))),
            None => break,
        };
        let arrival = last_arrival(connection);
        exchange.ended = arrival.at;
        if decoder.reply.first_output.is_none() {
            exchange.first_read = Some(arrival);
        }
        decoder.feed(frame.data_ref().map_or(&[], |data| data), arrival.at)?;
        connection.marks.has_output.set(decoder.reply.first_output.is_some());
    }
    Ok(None)
}

/// The start of a body, and whether that is all of it.
async fn read_short_body(connection: &mut Connection, mut body: Incoming) -> (Vec<u8>, bool) {
    const PATIENCE: Duration = Duration::from_secs(2);
    let mut text = Vec::new();
    let read = async {
        while let Some(Ok(frame)) = connection.drive(body.frame()).await {
            text.extend(frame.data_ref().into_iter().flatten());
            if text.len() > SHORT_BODY_BYTES {
                return false;
            }
        }
        true
    };
    let is_whole = tokio::time::timeout(PATIENCE, read).await.unwrap_or(false);
    (text, is_whole)
}

fn last_arrival(connection: &Connection) -> Arrival {
    connection.marks.arrival.get().unwrap_or_else(|| Arrival { at: Time::now(), waited: None })
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let span =
        |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    let until_date = || {
        let date = httpdate::parse_http_date(text("retry-after")?).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    span("retry-after-ms", 0.001).or_else(|| span("retry-after", 1.0)).or_else(until_date)
}
