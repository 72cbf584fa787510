//! An HTTP client that sends one request at a time, times it, and keeps its connection.

use std::rc::Rc;
use std::time::{Duration, SystemTime};

use http::Request;
use http::header::{CONTENT_ENCODING, LOCATION};
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::debug_log::DebugLog;
use super::exchange::{Exchange, retry_after};
use super::http1::ResponseHead;
use super::request_progress::RequestProgress;
use super::target::Target;
use crate::base::clock::Time;
use crate::base::failure::{Failure, Outcome};
use crate::dialect::{Body, Codec, Decoder, TurnRequest, error_message};

/// LiteLLM names the replica that answered in this header.
const LITELLM_REPLICA_HEADER: &str = "x-litellm-model-api-base";

/// How long a connection may be idle and still be used again. vLLM, SGLang and llama.cpp close one
/// that has been idle for five seconds.
const MAX_IDLE: Duration = Duration::from_secs(4);
/// How long the end of the HTTP body may trail the stream's end marker.
const MAX_TRAIL: Duration = Duration::from_millis(250);
/// The timeout for what is not measured: an error's body, and the response to a ping.
const UNMEASURED_TIMEOUT: Duration = Duration::from_secs(2);
/// How much is read of a body that is not measured.
const UNMEASURED_BODY_BYTES: usize = 64 << 10;

pub struct HttpClient {
    target: Rc<Target>,
    codec: Rc<Codec>,
    progress: Rc<RequestProgress>,
    connection: Option<Connection>,
    idle_since: Time,
    /// Whether this server leaves the body open after its end marker, so that waiting is of no use.
    body_trails: bool,
}

impl HttpClient {
    pub fn new(target: Rc<Target>, codec: Rc<Codec>) -> Self {
        Self {
            progress: Rc::new(RequestProgress::new(target.signs_of_life.clone())),
            target,
            codec,
            connection: None,
            idle_since: Time::default(),
            body_trails: false,
        }
    }

    /// Sends a turn and reads its reply. Gives up after `limit`, or as soon as `cancelled` ends.
    pub async fn exchange(
        &mut self,
        turn: &TurnRequest<'_>,
        limit: Duration,
        cancelled: impl Future,
    ) -> Exchange {
        let connecting = self.drop_unless_reusable().await;
        self.progress.reset();
        let mut exchange = Exchange { connecting, ..Exchange::default() };
        if self.target.config.debug {
            exchange.debug_log = Some(DebugLog::default());
        }
        // These are used while `self` is lent to `send_and_read`.
        let read_timeout = self.target.config.read_timeout;
        let progress = self.progress.clone();
        let codec = self.codec.clone();
        let mut decoder = codec.decoder();

        // The limits come first, or a stream that never pauses would keep them from being looked
        // at.
        let result = tokio::select! {
            biased;
            _ = after_held_reads(cancelled) => {
                Err(Outcome::Cancelled.because("the run was stopped"))
            }
            _ = after_held_reads(sleep(limit)) => {
                Err(Outcome::Timeout.because(format!("no end within {limit:?}")))
            }
            silence = wait_for_silence(&progress, read_timeout) => {
                Err(Outcome::Timeout.because(format!("nothing arrived for {silence:?}")))
            }
            result = self.send_and_read(turn, &mut exchange, &mut decoder) => result,
        };
        exchange.written = progress.written.get();
        exchange.reply = decoder.reply;
        if let Err(failure) = result {
            self.connection = None;
            note_failure(&mut exchange, failure);
        }
        self.idle_since = exchange.ended;
        exchange
    }

    /// Sends a request that costs nothing, to see whether anything answers.
    pub async fn ping(&mut self) -> Exchange {
        let mut exchange = Exchange::default();
        let limit = self.target.config.connect_timeout + UNMEASURED_TIMEOUT;
        let request = self.target.ping_request();
        match timeout(limit, self.send(request, &mut exchange)).await {
            Ok(Ok(head)) => exchange.status = Some(head.status),
            Ok(Err(failure)) => exchange.failure = Some(failure),
            Err(_) => {
                let message = format!("no response within {limit:?}");
                exchange.failure = Some(Outcome::Timeout.because(message));
            }
        }
        self.connection = None;
        exchange
    }

    /// Whether the server keeps a connection open after a reply, or None until that is known.
    pub fn server_keeps_connections(&self) -> Option<bool> {
        self.target.keeps_connections.get()
    }

    /// Closes the kept connection unless it is fit for another request. The first time, that takes
    /// a test, and the result is how long the test took.
    pub async fn drop_unless_reusable(&mut self) -> Duration {
        let began = Time::now();
        if let Some(connection) = &mut self.connection {
            let has_idled_too_long = began - self.idle_since >= MAX_IDLE;
            if has_idled_too_long || !connection.is_reusable() {
                self.connection = None;
            }
        }
        let mut test_duration = Duration::ZERO;
        if self.server_keeps_connections().is_none()
            && let Some(connection) = &mut self.connection
        {
            test_reuse(connection, &self.target).await;
            if !connection.is_reusable() {
                self.connection = None;
            }
            test_duration = Time::now() - began;
        }
        self.drop_unless_server_keeps();
        test_duration
    }

    fn drop_unless_server_keeps(&mut self) {
        if self.server_keeps_connections() != Some(true) {
            self.connection = None;
        }
    }

    /// Does the work of `exchange`, without its limits. An `Err` leaves the connection unfit for
    /// reuse. An HTTP error status does not, so it is noted in `exchange` and the result is `Ok`.
    async fn send_and_read(
        &mut self,
        turn: &TurnRequest<'_>,
        exchange: &mut Exchange,
        decoder: &mut Decoder<'_>,
    ) -> Result<(), Failure> {
        let request = self.build_request(turn, exchange)?;
        let head = self.send(request, exchange).await?;
        self.note_head(&head, exchange);
        let connection = self.connection.as_mut().expect("it has just answered");
        if !head.status.is_success() {
            read_http_error(connection, &head, exchange).await;
            // Only what follows a success tells whether the server keeps connections.
            self.drop_unless_server_keeps();
            return Ok(());
        }

        if let Some(problem) = compression(&head) {
            return Err(Outcome::BadResponse.because(problem));
        }

        let why_cut_off = read_reply(connection, exchange, decoder).await?;
        let was_cut_off = why_cut_off.is_some();
        decoder.finish(exchange.ended, why_cut_off)?;
        self.progress.note_output(Some(exchange.ended));
        if was_cut_off {
            self.connection = None;
            return Ok(());
        }

        let max_wait = if self.body_trails { Duration::ZERO } else { MAX_TRAIL };
        if timeout(max_wait, discard_body(connection)).await.is_ok() {
            exchange.body_ended = self.progress.last_arrival().at;
        } else {
            exchange.body_ended = exchange.ended + max_wait;
            self.body_trails = true;
            self.connection = None;
        }
        Ok(())
    }

    /// Builds the turn's request, and notes in `exchange` what it holds.
    fn build_request(
        &self,
        turn: &TurnRequest<'_>,
        exchange: &mut Exchange,
    ) -> Result<Request<Body>, Failure> {
        let (body, lengths) = self.codec.body(turn).map_err(|why| {
            let message = format!("the chat template refuses an earlier answer: {why}");
            Outcome::BadResponse.because(message)
        })?;
        exchange.lengths = lengths;
        if self.target.config.save_payloads {
            exchange.bodies = Some((body.clone(), Vec::new()));
        }
        let request = self.target.request(turn.conversation_id, body);
        if let Some(debug_log) = &mut exchange.debug_log {
            debug_log.add_request(&request, &self.target);
        }
        Ok(request)
    }

    fn note_head(&self, head: &ResponseHead, exchange: &mut Exchange) {
        exchange.status = Some(head.status);
        self.progress.note_server_reached();
        let name = self.target.config.replica_header.as_deref().unwrap_or(LITELLM_REPLICA_HEADER);
        if let Some(value) = head.headers.get(name) {
            exchange.replica = Some(String::from_utf8_lossy(value.as_bytes()).into_owned());
        }
        exchange.ended = self.progress.last_arrival().at;
        if let Some(debug_log) = &mut exchange.debug_log {
            debug_log.add_head(head);
        }
    }

    /// Sends on the kept connection, or else on a new one. If the kept one turns out to have been
    /// closed first, the request is sent again. The server never saw it, so it is neither a failure
    /// nor a duplicate.
    async fn send(
        &mut self,
        request: Request<Body>,
        exchange: &mut Exchange,
    ) -> Result<ResponseHead, Failure> {
        if let Some(kept) = &mut self.connection {
            let result = kept.send(&request).await;
            let never_arrived =
                self.progress.written.get().is_none() || self.progress.crossed_close.get();
            if result.is_ok() || !never_arrived {
                return result;
            }
            self.connection = None;
        }
        let began = Time::now();
        let opened = Connection::open(&self.target, &self.progress).await;
        exchange.connecting += Time::now() - began;
        let connection = match opened {
            Ok(connection) => self.connection.insert(connection),
            Err(error) => {
                exchange.connect_error = Some(error.kind);
                return Err(Outcome::ConnectError.because(error.message));
            }
        };
        self.progress.note_server_reached();
        connection.send(&request).await
    }
}

/// Notes in `exchange` the failure that ended it, and when that was.
fn note_failure(exchange: &mut Exchange, failure: Failure) {
    let was_waiting = matches!(failure.outcome, Outcome::Timeout | Outcome::Cancelled);
    if was_waiting && (exchange.reply.done || exchange.failure.is_some()) {
        // After the end marker or an error status, only the wait for the rest was cut short.
        return;
    }
    if was_waiting || exchange.status.is_none() {
        exchange.ended = Time::now();
    }
    exchange.failure = Some(failure);
}

/// Finds out whether the server keeps connections, and tells `target`.
///
/// llama.cpp promises to keep a connection, and closes it after each stream. A request sent into
/// that close can't be told from one that the server dropped, so the first reuse is tried with a
/// request that doesn't matter.
async fn test_reuse(connection: &mut Connection, target: &Target) {
    // Until the answer comes, the other clients connect anew in place of testing too.
    target.keeps_connections.set(Some(false));
    let response = timeout(UNMEASURED_TIMEOUT, connection.send(&target.ping_request())).await;
    // A server that is slow to answer has still not closed.
    let has_failed = matches!(response, Ok(Err(_)));
    target.keeps_connections.set(Some(!has_failed));
    if matches!(response, Ok(Ok(_))) {
        read_unmeasured_body(connection).await;
    }
}

/// Feeds the decoder up to the end marker or the body's end. Returns why the body broke off, if it
/// did.
async fn read_reply(
    connection: &mut Connection,
    exchange: &mut Exchange,
    decoder: &mut Decoder<'_>,
) -> Result<Option<String>, Failure> {
    let progress = connection.progress.clone();
    loop {
        let mut decoded = Ok(());
        let on_data = |bytes: &[u8]| {
            if decoded.is_ok() && !decoder.reply.done {
                decoded = decode(bytes, &progress, exchange, decoder);
            }
        };
        let has_more = connection.read_body(on_data).await;
        decoded?;
        if decoder.reply.done || has_more != Ok(true) {
            // The read that ended the reply may have held none of the body.
            exchange.ended = progress.last_arrival().at;
            return Ok(has_more.err());
        }
    }
}

/// Gives the decoder a piece of the body, with the time of the read that brought it.
fn decode(
    bytes: &[u8],
    progress: &RequestProgress,
    exchange: &mut Exchange,
    decoder: &mut Decoder<'_>,
) -> Result<(), Failure> {
    let arrival = progress.last_arrival();
    exchange.ended = arrival.at;
    if decoder.reply.first_output.is_none() {
        exchange.first_read = Some(arrival);
    }
    exchange.save_response_bytes(bytes, progress.written.get());
    let decoded = decoder.feed(bytes, arrival.at);
    progress.note_output(decoder.reply.last_output);
    decoded
}

/// Reads what follows the end marker, so that the connection can take another request.
async fn discard_body(connection: &mut Connection) {
    while connection.read_body(|_| {}).await == Ok(true) {}
}

/// Reads the body of a response with an error status, and notes the failure in `exchange`.
async fn read_http_error(
    connection: &mut Connection,
    head: &ResponseHead,
    exchange: &mut Exchange,
) {
    exchange.retry_after = retry_after(&head.headers, SystemTime::now());
    // This failure stands if a limit ends the wait for the body.
    exchange.failure = Some(Outcome::HttpError.because(head.status.to_string()));
    let body = read_unmeasured_body(connection).await;
    exchange.ended = body.ended;
    exchange.save_response_bytes(&body.bytes, connection.progress.written.get());
    let message = match head.headers.get(LOCATION) {
        Some(location) if head.status.is_redirection() => {
            format!("moved to {}", String::from_utf8_lossy(location.as_bytes()))
        }
        _ => compression(head).unwrap_or_else(|| error_message(&body.bytes)),
    };
    exchange.failure = Some(Outcome::HttpError.because(message));
}

/// Says that the response's body is compressed, if it is.
fn compression(head: &ResponseHead) -> Option<String> {
    let encoding = head.headers.get(CONTENT_ENCODING)?.to_str().ok()?.trim().to_lowercase();
    if !["gzip", "x-gzip", "deflate", "br", "zstd", "compress"].contains(&encoding.as_str()) {
        return None;
    }
    Some(format!(
        "the reply is compressed with {encoding}; turn compression off in the server or its gateway"
    ))
}

struct UnmeasuredBody {
    bytes: Vec<u8>,
    /// When the wait for the body ended.
    ended: Time,
}

/// Reads the start of a body. If the body has more, the connection is not fit for reuse.
async fn read_unmeasured_body(connection: &mut Connection) -> UnmeasuredBody {
    let mut bytes = Vec::new();
    let reading = async {
        while bytes.len() < UNMEASURED_BODY_BYTES {
            let has_more = connection.read_body(|data| bytes.extend_from_slice(data)).await;
            if has_more != Ok(true) {
                break;
            }
        }
    };
    let ended = match timeout(UNMEASURED_TIMEOUT, reading).await {
        Ok(()) => connection.progress.last_arrival().at,
        Err(_) => Time::now(),
    };
    UnmeasuredBody { bytes, ended }
}

/// Waits for a limit, and then gives what had arrived before it a turn to be decoded.
async fn after_held_reads(limit: impl Future) {
    limit.await;
    tokio::task::yield_now().await;
}

/// Ends once nothing has arrived for `limit`, counted from the latest arrival or the request's
/// start, and returns that limit. Without a limit it never ends.
async fn wait_for_silence(progress: &RequestProgress, limit: Option<Duration>) -> Duration {
    let Some(limit) = limit else {
        return std::future::pending().await;
    };
    loop {
        let deadline = progress.last_activity().unwrap_or_else(Time::now) + limit;
        if deadline <= Time::now() {
            return limit;
        }
        deadline.sleep_until().await;
        // Bytes that came while this worker was late get their turn before the deadline is checked.
        tokio::task::yield_now().await;
    }
}
