//! Before the run: waiting for the server, and finding a request that it accepts.

mod diagnosis;

use std::cell::Cell;

use std::time::{Duration, Instant};

use super::Launched;
use super::admin::with_link;
use crate::base::cancel::CancelToken;
use crate::base::conversation::{Message, Role};
use crate::base::error::Result;
use crate::base::failure::Outcome;
use crate::base::seed::unique_number;
use crate::base::text::excerpt;
use crate::dialect::{Adaptation, Codec, Lengths, RequestOptions, TurnRequest};
use crate::transport::{ConnectErrorKind, Exchange};
use crate::transport::{HttpConfig, Secrets};

const ANSWER_TOKENS: u32 = 8;
const LONGER_ANSWER_TOKENS: u32 = 64;
const FIRST_WAIT: Duration = Duration::from_millis(20);
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// Even with no time left to wait, a request gets this long to be answered.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(5);
/// A flaky server may still be worth measuring, so one failure does not settle it.
const TRIES_WHEN_FLAKY: u32 = 4;

pub struct Probe<'a> {
    /// Both are changed to what the server accepts.
    pub access: &'a mut HttpConfig,
    pub options: &'a mut RequestOptions,
    pub ready_timeout: Duration,
    pub launched: Option<&'a Launched>,
    pub note: &'a dyn Fn(&str),
    /// Ends the wait for the server.
    pub cancel: &'a CancelToken,
}

impl Probe<'_> {
    /// Whether anything answers at the address now.
    pub fn is_answering(&self) -> Result<bool> {
        Ok(self.knock()?.status.is_some())
    }

    /// Waits until the server answers at all, without sending it a prompt.
    pub fn wait(&self) -> Result<()> {
        let mut last = self.until_ready(|_| self.knock())?;
        if last.status.is_some() && !is_not_ready(&last) {
            return Ok(());
        }
        last.failure.get_or_insert_with(|| Outcome::HttpError.because("it is not ready"));
        Err(self.diagnose(&last))
    }

    /// Fails if the list of models is refused for want of the right key.
    pub fn check_key(&self) -> Result<()> {
        let mut knocked = self.knock()?;
        knocked.failure = Some(Outcome::HttpError.because("it would not list its models"));
        if matches!(status(&knocked), 401 | 403) { Err(self.diagnose(&knocked)) } else { Ok(()) }
    }

    /// Sends a small request like the run's, and adapts until it is answered. `like` says which
    /// lengths the run sends.
    pub fn run(&mut self, like: Lengths, request_timeout: Duration) -> Result<()> {
        let sized =
            |tokens| Lengths { min: like.min.map(|_| tokens), max: like.max.map(|_| tokens) };
        let lengths = Cell::new(sized(ANSWER_TOKENS));
        let ask = |probe: &Self| {
            probe.until_ready(|left| {
                probe.ask(lengths.get(), request_timeout.min(left.max(SHORTEST_TIMEOUT)))
            })
        };
        let mut last = ask(self)?;

        if matches!(status(&last), 404 | 405) && self.access.address.may_be_endpoint() {
            self.access.url_is_endpoint ^= true;
            match ask(self)? {
                exchange if matches!(status(&exchange), 404 | 405) => {
                    self.access.url_is_endpoint ^= true
                }
                found => last = found,
            }
        }
        if is_refusal(&last) {
            // It may be only the probe's short limit that the server minds, and not the field.
            lengths.set(sized(LONGER_ANSWER_TOKENS));
            last = ask(self)?;
        }
        while is_refusal(&last)
            && let Some(suspects) = self.suspects(&last, lengths.get())?
        {
            self.options.adaptations.extend(suspects);
            last = ask(self)?;
        }
        if last.failure.is_some() {
            return Err(self.diagnose(&last));
        }
        // An error may name innocent fields too, so each change has to prove that it is needed.
        let tried = self.options.adaptations.clone();
        for adaptation in tried.iter().rev().filter(|_| tried.len() > 1) {
            let with_it = self.options.adaptations.clone();
            self.options.adaptations.retain(|other| other != adaptation);
            if ask(self)?.failure.is_some() {
                self.options.adaptations = with_it;
            }
        }
        self.access.keeps_connections = last.keeps_connections;
        Ok(())
    }

    /// The fields that the error names, or else all that are left to try.
    fn suspects(&self, refusal: &Exchange, lengths: Lengths) -> Result<Option<Vec<Adaptation>>> {
        let possible = Codec::new(self.options.clone())?
            .possible_adaptations(&TurnRequest { lengths, ..TurnRequest::default() });
        let message = refusal.failure.as_ref().map_or("", |failure| &failure.message);
        let words: Vec<&str> = message.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let named: Vec<_> =
            possible.iter().filter(|change| words.contains(&change.field())).cloned().collect();
        // An error inside a stream may have nothing to do with the request, unless it names a field.
        let unnamed = if status(refusal) == 200 { Vec::new() } else { possible };
        Ok([named, unnamed].into_iter().find(|suspects| !suspects.is_empty()))
    }

    /// Repeats `attempt(time left)` while the server is starting or busy.
    fn until_ready(&self, attempt: impl Fn(Duration) -> Result<Exchange>) -> Result<Exchange> {
        let began = Instant::now();
        let left = || self.ready_timeout.saturating_sub(began.elapsed());
        let (mut wait, mut flaky_tries) = (FIRST_WAIT, 1);
        loop {
            self.cancel.check()?;
            let exchange = attempt(left())?;
            if is_not_ready(&exchange) && !left().is_zero() {
                self.launched.map_or(Ok(()), Launched::check_running)?;
                if wait == FIRST_WAIT {
                    let why =
                        exchange.failure.as_ref().map_or("not ready", |failure| &failure.message);
                    let why = excerpt(&Secrets::of(self.access).scrub(why), 200);
                    (self.note)(&format!(
                        "Waiting up to {:?} for {}: {why}",
                        self.ready_timeout,
                        self.access.address.masked()
                    ));
                }
                std::thread::sleep(exchange.retry_after.unwrap_or(wait).max(wait).min(left()));
                wait = (wait * 2).min(LONGEST_WAIT);
            } else if is_flaky(&exchange) && flaky_tries < TRIES_WHEN_FLAKY {
                flaky_tries += 1;
            } else {
                return Ok(exchange);
            }
        }
    }

    fn knock(&self) -> Result<Exchange> {
        with_link(self.access, self.options, async |mut link, _, _| link.ping().await)
    }

    fn ask(&self, lengths: Lengths, timeout: Duration) -> Result<Exchange> {
        // It starts with digits of its own, so it can't leave a prefix for the workload to hit.
        let text = format!("{} is a connection test. Reply with one word.", unique_number());
        let prompt = [Message::new(Role::User, text)];
        with_link(self.access, self.options, async |mut link, codec, _| {
            let (history, question) = ([codec.encode(&prompt)], codec.question(&prompt));
            let ask = TurnRequest {
                conversation_id: "convbench-probe",
                history: &history,
                question: &question,
                lengths,
                ..TurnRequest::default()
            };
            let mut exchange = link.exchange(&ask, timeout, std::future::pending::<()>()).await;
            if let Some(debug_log) = exchange.debug_log.take() {
                (self.note)(&format!(
                    "--- probe\n{}",
                    debug_log.into_text(&Secrets::of(self.access))
                ));
            }
            link.drop_unless_reusable().await;
            Exchange { keeps_connections: link.server_keeps_connections(), ..exchange }
        })
    }
}

fn status(exchange: &Exchange) -> u16 {
    exchange.status.map_or(0, |status| status.as_u16())
}

fn is_refusal(exchange: &Exchange) -> bool {
    matches!(status(exchange), 400 | 422)
        || exchange.failure.as_ref().is_some_and(|failure| failure.outcome == Outcome::StreamError)
}

/// A container's port accepts connections, and drops them, before the server in it listens.
fn is_not_ready(exchange: &Exchange) -> bool {
    let outcome = exchange.failure.as_ref().map(|failure| failure.outcome);
    match exchange.connect_error {
        Some(obstacle) => obstacle == ConnectErrorKind::NotListening,
        None => {
            matches!(outcome, Some(Outcome::Timeout | Outcome::ConnectError))
                || matches!(status(exchange), 429 | 502..=504 | 529)
        }
    }
}

fn is_flaky(exchange: &Exchange) -> bool {
    exchange.connect_error.is_none() && exchange.is_worth_retrying() && !is_not_ready(exchange)
}
