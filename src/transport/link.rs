//! A client's line to the server: one request at a time, timed, on a connection that is kept.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use http::Request;

use super::Target;
use super::connection::Connection;
use super::debug_log::DebugLog;
use super::exchange::{Exchange, retry_after};
use super::http1::Head;
use super::socket::Marks;
use crate::base::clock::Time;
use crate::base::failure::{Failure, Outcome};
use crate::dialect::{Body, Codec, Decoder, TurnRequest, error_message};

/// vLLM, SGLang and llama.cpp close a connection that has been idle for five seconds.
const LONGEST_IDLE: Duration = Duration::from_secs(4);
/// How long the end of the HTTP body may trail the stream's end marker.
const LONGEST_TRAIL: Duration = Duration::from_millis(250);
/// For responses that are not measured: an error's body, and the answer to an idle request.
const PATIENCE: Duration = Duration::from_secs(2);
const SHORT_BODY_BYTES: usize = 64 << 10;

pub struct HttpClient {
    target: Rc<Target>,
    codec: Rc<Codec>,
    marks: Rc<Marks>,
    connection: Option<Connection>,
    idle_since: Time,
    /// This server leaves the body open after its end marker, so waiting is of no use.
    body_trails: bool,
}

impl HttpClient {
    pub fn new(target: Rc<Target>, codec: Rc<Codec>) -> Self {
        Self {
            target,
            codec,
            marks: Rc::default(),
            connection: None,
            idle_since: Time::default(),
            body_trails: false,
        }
    }

    /// Ends by `timeout`, or as soon as `cancelled` does.
    pub async fn exchange(
        &mut self,
        ask: &TurnRequest<'_>,
        timeout: Duration,
        cancelled: impl Future,
    ) -> Exchange {
        let connecting = self.drop_unless_reusable().await;
        self.marks.reset();
        let (target, codec, marks) = (self.target.clone(), self.codec.clone(), self.marks.clone());
        let access = &target.access;
        let mut exchange = Exchange {
            connecting,
            debug_log: access.debug.then(DebugLog::default),
            ..Exchange::default()
        };
        let mut decoder = codec.decoder();
        // The limits come first, or a stream that never pauses would keep them from being looked at.
        let ended = tokio::select! {
            biased;
            _ = after_held_reads(cancelled) => Err(Outcome::Cancelled.because("the run was stopped")),
            _ = after_held_reads(tokio::time::sleep(timeout)) => Err(Outcome::Timeout.because(format!("no end within {timeout:?}"))),
            limit = silence(&marks, access.read_timeout) => Err(Outcome::Timeout.because(format!("nothing arrived for {limit:?}"))),
            ended = self.converse(ask, &mut exchange, &mut decoder) => ended,
        };
        exchange.written = marks.written.get();
        if let Err(failure) = ended {
            self.connection = None;
            let was_waiting = matches!(failure.outcome, Outcome::Timeout | Outcome::Cancelled);
            // After the end marker or an error status, only the wait for the rest was cut.
            if !(was_waiting && (decoder.reply.done || exchange.failure.is_some())) {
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

    /// Sends a request that costs nothing, to see whether anything answers.
    pub async fn knock(&mut self) -> Exchange {
        let mut exchange = Exchange::default();
        let limit = self.target.access.connect_timeout + PATIENCE;
        let sent =
            tokio::time::timeout(limit, self.send(self.target.idle_request(), &mut exchange)).await;
        match sent.unwrap_or_else(|_| {
            Err(Outcome::Timeout.because(format!("no response within {limit:?}")))
        }) {
            Ok(head) => exchange.status = Some(head.status),
            Err(failure) => exchange.failure = Some(failure),
        }
        self.connection = None;
        exchange
    }

    /// llama.cpp promises to keep a connection, and closes it after each stream. A request sent
    /// into that close can't be told from one that the server dropped, so the first reuse is tried
    /// with a request that doesn't matter. Returns how long that took.
    pub async fn drop_unless_reusable(&mut self) -> Duration {
        let (keeps, began) = (&self.target.keeps_connections, Time::now());
        let mut asking = Duration::ZERO;
        self.connection
            .take_if(|kept| !(began - self.idle_since < LONGEST_IDLE && kept.is_reusable()));
        if let Some(connection) = self.connection.as_mut().filter(|_| keeps.get().is_none()) {
            // Until the answer, the other clients connect anew in place of asking too.
            keeps.set(Some(false));
            let answered =
                tokio::time::timeout(PATIENCE, connection.send(&self.target.idle_request())).await;
            // A server that is slow to answer has still not closed.
            keeps.set(Some(!matches!(answered, Ok(Err(_)))));
            if matches!(answered, Ok(Ok(_))) {
                read_short_body(connection).await;
            }
            self.connection.take_if(|kept| !kept.is_reusable());
            asking = Time::now() - began;
        }
        self.connection.take_if(|_| keeps.get() != Some(true));
        asking
    }

    /// An error leaves the connection unfit for reuse.
    async fn converse(
        &mut self,
        ask: &TurnRequest<'_>,
        exchange: &mut Exchange,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Failure> {
        let unrendered = |why| {
            Outcome::BadResponse
                .because(format!("the chat template refuses an earlier answer: {why}"))
        };
        let (body, lengths) = self.codec.body(ask).map_err(unrendered)?;
        exchange.bodies = self.target.access.save_payloads.then(|| (body.clone(), Vec::new()));
        let request = self.target.request(ask.conversation_id, body);
        exchange.lengths = lengths;
        exchange
            .debug_log
            .iter_mut()
            .for_each(|debug_log| debug_log.request(&request, &self.target));

        let head = self.send(request, exchange).await?;
        let connection = self.connection.as_mut().expect("it has just answered");
        exchange.status = Some(head.status);
        let replica =
            self.target.access.replica_header.as_ref().and_then(|name| head.headers.get(name));
        exchange.replica =
            replica.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned());
        exchange.ended = self.marks.last_arrival().at;
        exchange.debug_log.iter_mut().for_each(|debug_log| debug_log.head(&head));
        if !head.status.is_success() {
            exchange.retry_after = retry_after(&head.headers, SystemTime::now());
            exchange.failure = Some(Outcome::HttpError.because(head.status.to_string()));
            let text;
            (text, exchange.ended) = read_short_body(connection).await;
            exchange.witness(&text, self.marks.written.get());
            let moved = head.headers.get("location").filter(|_| head.status.is_redirection());
            let moved = moved
                .map(|place| format!("moved to {}", String::from_utf8_lossy(place.as_bytes())));
            exchange.failure =
                Some(Outcome::HttpError.because(moved.unwrap_or_else(|| error_message(&text))));
            // Only what follows a success tells whether the server keeps connections.
            self.connection.take_if(|_| self.target.keeps_connections.get() != Some(true));
            return Ok(());
        }

        let cut = read_reply(connection, exchange, decoder).await?;
        let is_cut = cut.is_some();
        decoder.finish(exchange.ended, cut)?;
        if is_cut {
            self.connection = None;
            return Ok(());
        }
        let drain = async { while connection.read_body(|_| {}).await == Ok(true) {} };
        let patience = if self.body_trails { Duration::ZERO } else { LONGEST_TRAIL };
        if tokio::time::timeout(patience, drain).await.is_ok() {
            exchange.trailed_until = self.marks.last_arrival().at;
        } else {
            exchange.trailed_until = exchange.ended + patience;
            (self.body_trails, self.connection) = (true, None);
        }
        Ok(())
    }

    /// Sends again on a new connection if a kept one turns out to have been closed first. The
    /// server never saw that request, so it is neither a failure nor a duplicate.
    async fn send(
        &mut self,
        request: Request<Body>,
        exchange: &mut Exchange,
    ) -> Result<Head, Failure> {
        if let Some(kept) = &mut self.connection {
            match kept.send(&request).await {
                Err(_) if self.marks.written.get().is_none() || self.marks.crossed_close.get() => {
                    self.connection = None
                }
                head => return head,
            }
        }
        let began = Time::now();
        let opened = Connection::open(&self.target, &self.marks).await;
        exchange.connecting += Time::now() - began;
        let opened = opened.map_err(|(obstacle, why)| {
            exchange.obstacle = Some(obstacle);
            Outcome::ConnectError.because(why)
        })?;
        self.connection.insert(opened).send(&request).await
    }
}

/// Feeds the decoder up to the end marker or the body's end. Returns why the body broke off, if it did.
async fn read_reply(
    connection: &mut Connection,
    exchange: &mut Exchange,
    decoder: &mut Decoder<'_>,
) -> Result<Option<String>, Failure> {
    let marks = connection.marks.clone();
    loop {
        let mut fed = Ok(());
        let take = |bytes: &[u8]| {
            if fed.is_err() || decoder.reply.done {
                return;
            }
            let arrival = marks.last_arrival();
            exchange.ended = arrival.at;
            if decoder.reply.first_output.is_none() {
                exchange.first_read = Some(arrival);
            }
            exchange.witness(bytes, marks.written.get());
            fed = decoder.feed(bytes, arrival.at);
            marks.has_output.set(decoder.reply.first_output.is_some());
        };
        let has_more = connection.read_body(take).await;
        fed?;
        if decoder.reply.done || has_more != Ok(true) {
            // The read that ended it may have held none of the body.
            exchange.ended = marks.last_arrival().at;
            return Ok(has_more.err());
        }
    }
}

/// The start of a body, and when the wait for it ended. If there is more, the connection is not fit for reuse.
async fn read_short_body(connection: &mut Connection) -> (Vec<u8>, Time) {
    let mut text = Vec::new();
    let read = async {
        while text.len() < SHORT_BODY_BYTES
            && connection.read_body(|bytes| text.extend_from_slice(bytes)).await == Ok(true)
        {
        }
    };
    match tokio::time::timeout(PATIENCE, read).await {
        Ok(()) => (text, connection.marks.last_arrival().at),
        Err(_) => (text, Time::now()),
    }
}

/// Gives what had arrived before the limit a turn to be decoded.
async fn after_held_reads(limit: impl Future) {
    limit.await;
    tokio::task::yield_now().await;
}

/// Ends once nothing has arrived for `limit` since the request was written or last heard from.
async fn silence(marks: &Marks, limit: Option<Duration>) -> Duration {
    let Some(limit) = limit else { return std::future::pending().await };
    loop {
        let deadline = marks.last_sign().unwrap_or_else(Time::now) + limit;
        if deadline <= Time::now() {
            return limit;
        }
        deadline.sleep_until().await;
        // Bytes that came while this worker was late get their turn before the verdict.
        tokio::task::yield_now().await;
    }
}
