//! The simulated engine: slots, the prefix cache, and the time that work takes.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::Semaphore;

use super::Config;
use super::cache::PrefixCache;
use super::model::Model;
use crate::base::clock::Time;
use crate::base::error::Result;
use crate::tokenizer::Tokenizer;

pub struct Engine {
    pub config: Config,
    model: Model,
    cache: RefCell<PrefixCache>,
    slots: Semaphore,
}

/// A request, whatever API it came by.
#[derive(Default)]
pub struct Prompt {
    pub model: String,
    /// Roles with their text.
    pub messages: Vec<(String, String)>,
    /// In place of messages, and taken without a template.
    pub bare_text: Option<String>,
    /// All alike, as at temperature 0.
    pub choices: usize,
    pub min_tokens: Option<u32>,
    pub max_tokens: Option<u32>,
    pub stream: bool,
    pub wants_usage: bool,
}

pub struct Outcome {
    prompt: Vec<u32>,
    /// A piece for each token.
    pub answer: Vec<String>,
    pub reached_limit: bool,
    /// Known once the request has a slot.
    pub cached_tokens: usize,
}

impl Outcome {
    pub fn prompt_tokens(&self) -> usize {
        self.prompt.len()
    }
}

impl Engine {
    pub fn new(config: Config, tokenizer: Tokenizer) -> Result<Self> {
        Ok(Self {
            model: Model::new(tokenizer)?,
            cache: RefCell::new(PrefixCache::new(config.cache_tokens, config.block_size)),
            slots: Semaphore::new(config.slots.min(Semaphore::MAX_PERMITS)),
            config,
        })
    }

    /// Decides the answer, or says why the request is refused.
    pub fn admit(&self, request: &Prompt) -> std::result::Result<Outcome, String> {
        let prompt = match &request.bare_text {
            Some(text) => self.model.encode(text),
            None => self.model.render(&request.messages),
        };
        let prompt = prompt.map_err(|error| error.message)?;
        let context = self.config.context_length;
        let room = context.saturating_sub(prompt.len() as u32);
        if room == 0 {
            return Err(format!(
                "the maximum context length is {context} tokens, and the prompt has {}",
                prompt.len()
            ));
        }
        let min = request.min_tokens.unwrap_or(0);
        if request.max_tokens.is_some_and(|max| max < min.max(1)) {
            return Err("max_tokens must be at least 1, and at least min_tokens".into());
        }
        let answer = self
            .model
            .answer(&prompt, |natural| request.max_tokens.unwrap_or(natural.max(min)).min(room));
        let reached_limit = request.max_tokens.is_some() || answer.len() == room as usize;
        Ok(Outcome { prompt, answer, reached_limit, cached_tokens: 0 })
    }

    /// Waits for a slot and for the prefill, then calls `emit` with each token's position at its
    /// time, for as long as `emit` says that someone listens.
    pub async fn generate(
        &self,
        outcome: &mut Outcome,
        arrived: Time,
        mut emit: impl AsyncFnMut(&Outcome, usize) -> bool,
    ) {
        let (_slot, admitted) = match self.slots.try_acquire() {
            Ok(slot) => (Ok(slot), arrived),
            Err(_) => (self.slots.acquire().await, Time::now()),
        };
        outcome.cached_tokens = self.cache.borrow_mut().look_up(&outcome.prompt);
        let uncached = (outcome.prompt.len() - outcome.cached_tokens) as f64;
        let ttft_ms = self.config.base_ttft_ms + uncached * self.config.prefill_us_per_token / 1e3;

        for position in 0..outcome.answer.len() {
            let due_ms = ttft_ms + position as f64 * self.config.token_gap_ms;
            (admitted + Duration::from_secs_f64(due_ms / 1e3)).sleep_until().await;
            if position == 0 {
                self.cache.borrow_mut().store(&outcome.prompt);
            }
            if position + 1 == outcome.answer.len() {
                self.store_answer(outcome);
            }
            if !emit(outcome, position).await {
                return;
            }
        }
    }

    /// The last token is never fed back, so it is not cached. In an answer that ended by itself,
    /// that token is the unseen end marker.
    fn store_answer(&self, outcome: &Outcome) {
        let mut tokens = outcome.prompt.clone();
        if self.model.append_text(&mut tokens, &outcome.answer.concat()).is_ok() {
            self.cache
                .borrow_mut()
                .store(&tokens[..tokens.len() - usize::from(outcome.reached_limit)]);
        }
    }
}
