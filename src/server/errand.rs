//! Single requests outside the load, sent one at a time.

use std::rc::Rc;
use std::time::Duration;

use super::{Access, Exchange, Link, Secrets, ServerInfo, Target};
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};
use crate::base::seed::{self, unique_number};
use crate::base::text::excerpt;
use crate::dialect::{Answer, Ask, Lengths, RequestOptions, Speaker, Usage};
use crate::tokenizer::Words;

pub struct Errands<'a> {
    pub access: &'a Access,
    pub options: RequestOptions,
    pub timeout: Duration,
    /// For what `--debug` shows.
    pub note: &'a dyn Fn(&str),
}

/// A prompt that no cache holds.
pub fn unseen_prompt(words: &Words, tokens: u32) -> Message {
    let (mut text, mut rng) = (String::new(), seed::rng(unique_number(), "unseen", &[]));
    (0..tokens).for_each(|_| words.append(&mut text, words.random(&mut rng)));
    Message::new(Role::User, text)
}

impl Errands<'_> {
    /// The answer and its usage. A request that fails is an error.
    pub fn send(&self, ask: &Ask) -> Result<(Answer, Usage)> {
        let mut exchange = with_link(self.access, &self.options, async |mut link, _, _| {
            link.exchange(ask, self.timeout, std::future::pending::<()>()).await
        })?;
        let secrets = Secrets::of(self.access);
        if let Some(trace) = exchange.trace.take() {
            (self.note)(&format!("--- {}\n{}", ask.conversation_id, trace.into_text(&secrets)));
        }
        let Exchange { failure, mut reply, .. } = exchange;
        match failure {
            None => Ok((reply.take_answer(), reply.usage)),
            Some(failure) => Err(Error::broken(format!(
                "{}: {}",
                failure.outcome.name(),
                excerpt(&secrets.scrub(&failure.message), 500)
            ))),
        }
    }

    /// Asks for the shortest of answers, in order to learn what was cached.
    pub fn send_prompt(&self, prompt: &Message, like: Lengths) -> Result<Usage> {
        const ANSWER_TOKENS: u32 = 16;
        let (speaker, prompt) = (Speaker::new(self.options.clone())?, std::slice::from_ref(prompt));
        let ask = Ask {
            conversation_id: "convbench-probe",
            history: &[speaker.encode(prompt)],
            question: &speaker.question(prompt),
            lengths: Lengths { min: None, max: like.max.map(|_| ANSWER_TOKENS) },
            ..Ask::default()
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
        errands: &Errands,
        words: &Words,
        server: &ServerInfo,
        like: Lengths,
    ) -> Result<Option<Self>> {
        /// Two of LMCache's chunks, and more.
        const TOKENS: u64 = 600;
        let tokens = TOKENS.max(3 * u64::from(server.cache.block_size.unwrap_or(0)));
        let canary = Self { prompt: unseen_prompt(words, server.fitting(tokens)), like };
        canary.send(errands)?;
        Ok(canary.is_cached(errands)?.then_some(canary))
    }

    pub fn send(&self, errands: &Errands) -> Result<Usage> {
        errands
            .send_prompt(&self.prompt, self.like)
            .map_err(|error| error.at("a test of the cache failed"))
    }

    /// More of it than a chat template's opening. Asking puts it back.
    pub fn is_cached(&self, errands: &Errands) -> Result<bool> {
        let usage = self.send(errands)?;
        Ok(usage.cached > Some(usage.input.unwrap_or(0) / 4))
    }
}

pub(super) fn with_link<T>(
    access: &Access,
    options: &RequestOptions,
    work: impl AsyncFnOnce(Link, &Speaker, &Target) -> T,
) -> Result<T> {
    let speaker = Rc::new(Speaker::new(options.clone())?);
    let target = Rc::new(Target::new(access.clone(), &speaker)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime =
        runtime.map_err(|error| Error::broken(format!("cannot reach the network: {error}")))?;
    let link = Link::new(target.clone(), speaker.clone());
    let result = tokio::task::LocalSet::new().block_on(&runtime, work(link, &speaker, &target));
    // A look-up of the host's name can't be cancelled, and must not be waited for.
    runtime.shutdown_background();
    Ok(result)
}
