//! Single requests outside the load, sent one at a time.

use std::rc::Rc;
use std::time::Duration;

use super::ServerInfo;
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::base::seed::{self, unique_number};
use crate::base::text::excerpt;
use crate::dialect::{Answer, Codec, Lengths, RequestOptions, TurnRequest, Usage};
use crate::model::Vocabulary;
use crate::transport::{Exchange, HttpClient, HttpConfig, Secrets, Target};

pub struct AdminClient<'a> {
    pub access: &'a HttpConfig,
    pub options: RequestOptions,
    pub timeout: Duration,
    /// For what `--debug` shows.
    pub note: &'a dyn Fn(&str),
}

/// A prompt that no cache holds.
pub fn unseen_prompt(words: &Vocabulary, tokens: u32) -> Message {
    let (mut text, mut rng) = (String::new(), seed::rng(unique_number(), "unseen", &[]));
    (0..tokens).for_each(|_| words.append(&mut text, words.random(&mut rng)));
    Message::new(Role::User, text)
}

impl AdminClient<'_> {
    /// The answer and its usage. A request that fails is an error.
    pub fn send(&self, ask: &TurnRequest) -> Result<(Answer, Usage)> {
        let mut exchange = with_link(self.access, &self.options, async |mut link, _, _| {
            link.exchange(ask, self.timeout, std::future::pending::<()>()).await
        })?;
        let secrets = Secrets::of(self.access);
        if let Some(debug_log) = exchange.debug_log.take() {
            (self.note)(&format!("--- {}\n{}", ask.conversation_id, debug_log.into_text(&secrets)));
        }
        let Exchange { failure, mut reply, .. } = exchange;
        match failure {
            None => Ok((reply.take_answer(), reply.usage)),
            Some(failure) => Err(Error::server(format!(
                "{}: {}",
                failure.outcome.name(),
                excerpt(&secrets.scrub(&failure.message), 500)
            ))),
        }
    }

    /// Asks for the shortest of answers, in order to learn what was cached.
    pub fn send_prompt(&self, prompt: &Message, like: Lengths) -> Result<Usage> {
        const ANSWER_TOKENS: u32 = 16;
        let (codec, prompt) = (Codec::new(self.options.clone())?, std::slice::from_ref(prompt));
        let ask = TurnRequest {
            conversation_id: "convbench-probe",
            history: &[codec.encode(prompt)],
            question: &codec.question(prompt),
            lengths: Lengths { min: None, max: like.max.map(|_| ANSWER_TOKENS) },
            ..TurnRequest::default()
        };
        Ok(self.send(&ask)?.1)
    }
}

/// A prompt whose presence in the cache can be asked after.
pub struct Canary {
    prompt: Message,
    like: Lengths,
}

impl Canary {
    /// Sends it twice. None if the server reports no hit for the second.
    pub fn plant(
        admin: &AdminClient,
        words: &Vocabulary,
        server: &ServerInfo,
        like: Lengths,
    ) -> Result<Option<Self>> {
        /// Two of LMCache's chunks, and more.
        const TOKENS: u64 = 600;
        let tokens = TOKENS.max(3 * u64::from(server.cache.block_size.unwrap_or(0)));
        let canary = Self { prompt: unseen_prompt(words, server.fitting(tokens)), like };
        canary.send(admin)?;
        Ok(canary.is_cached(admin)?.then_some(canary))
    }

    pub fn send(&self, admin: &AdminClient) -> Result<Usage> {
        admin
            .send_prompt(&self.prompt, self.like)
            .map_err(|error| error.at("a test of the cache failed"))
    }

    /// More of it than a chat template's opening. Asking puts it back.
    pub fn is_cached(&self, admin: &AdminClient) -> Result<bool> {
        let usage = self.send(admin)?;
        Ok(usage.cached > Some(usage.input.unwrap_or(0) / 4))
    }
}

pub(super) fn with_link<T>(
    access: &HttpConfig,
    options: &RequestOptions,
    work: impl AsyncFnOnce(HttpClient, &Codec, &Target) -> T,
) -> Result<T> {
    let codec = Rc::new(Codec::new(options.clone())?);
    let target = Rc::new(Target::new(access.clone(), &codec)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|error| Error::server(format!("cannot reach the network: {error}")))?;
    let link = HttpClient::new(target.clone(), codec.clone());
    let result = tokio::task::LocalSet::new().block_on(&runtime, work(link, &codec, &target));
    // A look-up of the host's name can't be cancelled, and must not be waited for.
    runtime.shutdown_background();
    Ok(result)
}
