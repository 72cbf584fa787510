//! Before the run: waiting for the server, and finding a request that it accepts.

mod chain;
mod diagnosis;
mod symptoms;
mod workload;

use std::future::pending;
use std::time::{Duration, Instant};

use diagnosis::FailedProbe;
use serde_json::{Map, Value};
use symptoms::{
    failure_message, is_flaky, is_not_found, is_not_ready, is_refusal, is_unauthorized, status_code,
};

use super::admin::{PROBE_CONVERSATION_ID, with_client};
use super::launch::ServerProcess;
use crate::base::cancel::CancelToken;
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::base::failure::Outcome;
use crate::dialect::{Adaptation, Codec, Lengths, RequestOptions, TurnRequest};
use crate::transport::{Exchange, HttpConfig, Secrets};
use crate::workload::test_text;

const ANSWER_TOKENS: u32 = 8;
const LONGER_ANSWER_TOKENS: u32 = 64;
/// The pause between tries at a server that is not ready. It doubles up to `MAX_PAUSE`.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_millis(500);
/// Even with no time left to wait, a request gets this long to be answered.
const MIN_TIMEOUT: Duration = Duration::from_secs(5);
/// A flaky server may still be worth measuring, so one failure does not settle it.
const TRIES_WHEN_FLAKY: u32 = 4;

pub struct Probe<'a> {
    /// How to reach the server. The probe changes this to what the server accepts.
    pub config: &'a mut HttpConfig,
    /// What requests hold. The probe changes these to what the server accepts.
    pub options: &'a mut RequestOptions,
    pub ready_timeout: Duration,
    pub launched: Option<&'a ServerProcess>,
    /// Shows a line to the user.
    pub note: &'a dyn Fn(&str),
    /// The token that ends the wait for the server.
    pub cancel: &'a CancelToken,
}

/// A test request.
#[derive(Clone, Copy)]
struct TestPrompt<'a> {
    fields: &'a Map<String, Value>,
    messages: &'a [Message],
    lengths: Lengths,
    timeout: Duration,
    previous_response_id: Option<&'a str>,
}

impl Probe<'_> {
    /// Whether anything answers at the address now.
    pub fn is_answering(&self) -> Result<bool> {
        Ok(self.ping()?.status.is_some())
    }

    /// Waits until the server answers at all, without sending it a prompt.
    pub fn wait(&self) -> Result<()> {
        let mut last = self.until_ready(|_| self.ping())?;
        if last.status.is_some() && !is_not_ready(&last) {
            return Ok(());
        }
        if last.failure.is_none() {
            last.failure = Some(Outcome::HttpError.because("it is not ready"));
        }
        Err(self.diagnose(&last))
    }

    /// Fails if the list of models is refused for want of the right key.
    pub fn check_key(&self) -> Result<()> {
        let mut exchange = self.ping()?;
        if !is_unauthorized(&exchange) {
            return Ok(());
        }
        exchange.failure = Some(Outcome::HttpError.because("it would not list its models"));
        Err(self.diagnose(&exchange))
    }

    /// Sends a small request like the run's, and adapts it until it is answered. `run_lengths` says
    /// which limits on an answer's length the run sends.
    pub fn run(&mut self, run_lengths: Lengths, request_timeout: Duration) -> Result<()> {
        let mut test = TestPrompt {
            fields: &Map::new(),
            messages: &[Message::new(Role::User, test_text())],
            lengths: resized(run_lengths, ANSWER_TOKENS),
            timeout: request_timeout,
            previous_response_id: None,
        };
        let mut last = self.send_when_ready(test)?;

        if is_not_found(&last)
            && self.config.address.may_be_endpoint()
            && let Some(exchange) = self.try_other_endpoint(test)?
        {
            last = exchange;
        }
        if is_refusal(&last) {
            // It may be only the probe's short limit that the server minds, and not the field.
            test.lengths = resized(run_lengths, LONGER_ANSWER_TOKENS);
            last = self.send_when_ready(test)?;
        }
        while is_refusal(&last) {
            let adaptations = self.adaptations_to_try(&last, test)?;
            if adaptations.is_empty() {
                break;
            }
            self.options.adaptations.extend(adaptations);
            last = self.send_when_ready(test)?;
        }
        if last.failure.is_some() {
            return Err(self.diagnose(&last));
        }
        self.drop_needless_adaptations(test, 0)?;
        self.config.keeps_connections = last.keeps_connections;
        Ok(())
    }

    /// Switches between taking the URL as the endpoint itself and as a prefix of the usual path.
    /// If nothing is found there either, switches back and returns None.
    fn try_other_endpoint(&mut self, test: TestPrompt) -> Result<Option<Exchange>> {
        let url_was_endpoint = self.config.url_is_endpoint;
        self.config.url_is_endpoint = !url_was_endpoint;
        let exchange = self.send_when_ready(test)?;
        if is_not_found(&exchange) {
            self.config.url_is_endpoint = url_was_endpoint;
            return Ok(None);
        }
        Ok(Some(exchange))
    }

    /// The adaptations that the error names, or else all those of fields that are left to try.
    fn adaptations_to_try(&self, refusal: &Exchange, test: TestPrompt) -> Result<Vec<Adaptation>> {
        let mut possible = self.possible_adaptations(test)?;
        let message = failure_message(refusal).unwrap_or("");
        let named: Vec<Adaptation> =
            possible.iter().filter(|change| change.is_named_in(message)).cloned().collect();
        // An error inside a stream may have nothing to do with the request, unless it names a
        // field.
        let is_inside_stream = status_code(refusal) == Some(200);
        possible.retain(|change| change.field().is_some());
        if named.is_empty() && !is_inside_stream { Ok(possible) } else { Ok(named) }
    }

    fn possible_adaptations(&self, test: TestPrompt) -> Result<Vec<Adaptation>> {
        let codec = Codec::new(self.options.clone())?;
        Ok(codec.possible_adaptations(test.fields, test.messages, test.lengths))
    }

    /// An error may name innocent fields too, so each adaptation has to prove that it is needed.
    /// The first `num_proven` have done so already.
    fn drop_needless_adaptations(&mut self, test: TestPrompt, num_proven: usize) -> Result<()> {
        let tried = self.options.adaptations[num_proven..].to_vec();
        // A single adaptation is known to be needed, since the request failed without it.
        if tried.len() <= 1 {
            return Ok(());
        }
        for adaptation in tried.iter().rev() {
            let with_it = self.options.adaptations.clone();
            self.options.adaptations.retain(|other| other != adaptation);
            if self.send_when_ready(test)?.failure.is_some() {
                self.options.adaptations = with_it;
            }
        }
        Ok(())
    }

    fn send_when_ready(&self, test: TestPrompt) -> Result<Exchange> {
        self.until_ready(|time_left| {
            let timeout = test.timeout.min(time_left.max(MIN_TIMEOUT));
            self.send(TestPrompt { timeout, ..test })
        })
    }

    /// Repeats `attempt` while the server is starting or busy, and a few times if it is flaky.
    /// `attempt` is given the time that is left to wait.
    fn until_ready(&self, attempt: impl Fn(Duration) -> Result<Exchange>) -> Result<Exchange> {
        let began = Instant::now();
        let time_left = || self.ready_timeout.saturating_sub(began.elapsed());
        let mut pause = FIRST_PAUSE;
        let mut flaky_tries = 1;
        loop {
            self.cancel.check()?;
            let exchange = attempt(time_left())?;
            if is_not_ready(&exchange) && !time_left().is_zero() {
                if let Some(launched) = self.launched {
                    launched.check_running()?;
                }
                if pause == FIRST_PAUSE {
                    self.announce_wait(&exchange);
                }
                let asked_for = exchange.retry_after.unwrap_or(Duration::ZERO);
                std::thread::sleep(pause.max(asked_for).min(time_left()));
                pause = (pause * 2).min(MAX_PAUSE);
            } else if is_flaky(&exchange) && flaky_tries < TRIES_WHEN_FLAKY {
                flaky_tries += 1;
            } else {
                return Ok(exchange);
            }
        }
    }

    fn announce_wait(&self, exchange: &Exchange) {
        let why = failure_message(exchange).unwrap_or("not ready");
        let why = Secrets::of(self.config).quote(why, 200);
        let server = self.config.address.masked();
        (self.note)(&format!("Waiting up to {:?} for {server}: {why}", self.ready_timeout));
    }

    fn ping(&self) -> Result<Exchange> {
        with_client(self.config, self.options, async |mut client, _| client.ping().await)
    }

    /// Sends a test prompt once, and then sees whether the server keeps the connection.
    fn send(&self, test: TestPrompt) -> Result<Exchange> {
        with_client(self.config, self.options, async |mut client, codec| {
            let mut fields = test.fields.clone();
            let messages = codec.opening(test.messages.to_vec(), &mut fields);
            let fields = Value::from(fields).to_string();
            let turn = TurnRequest {
                conversation_id: PROBE_CONVERSATION_ID,
                fields: fields.as_bytes(),
                history: &[codec.encode(&messages)],
                question: &codec.question(&messages),
                previous_response_id: test.previous_response_id,
                lengths: test.lengths,
            };
            let mut exchange = client.exchange(&turn, test.timeout, pending::<()>()).await;
            if let Some(debug_log) = exchange.debug_log.take() {
                let transcript = debug_log.into_text(&Secrets::of(self.config));
                (self.note)(&format!("--- probe\n{transcript}"));
            }
            client.drop_unless_reusable().await;
            exchange.keeps_connections = client.server_keeps_connections();
            exchange
        })
    }

    fn diagnose(&self, exchange: &Exchange) -> Error {
        let failed = FailedProbe {
            exchange,
            config: self.config,
            options: self.options,
            ready_timeout: self.ready_timeout,
            launched: self.launched,
        };
        failed.to_error()
    }
}

/// Sets to `tokens` whichever limits `lengths` has.
fn resized(lengths: Lengths, tokens: u32) -> Lengths {
    Lengths { min: lengths.min.map(|_| tokens), max: lengths.max.map(|_| tokens) }
}
