//! The simulated engine: slots, the prefix cache, and the time that work takes.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::sync::Semaphore;

use rand::RngExt;
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::cache::PrefixCache;
use super::metrics::Counters;
use super::model::Model;
use super::{Config, Router};
use crate::base::clock::Time;
use crate::base::seed;

pub struct Engine {
    pub config: Config,
    pub replicas: Vec<Replica>,
    pub counters: Counters,
    model: Model,
    routed: Cell<u64>,
}

pub struct Replica {
    pub cache: RefCell<PrefixCache>,
    slots: Semaphore,
}

/// A request, whatever API it came by.
#[derive(Default)]
pub struct Prompt {
    pub model: String,
    /// Roles with their text.
    pub messages: Vec<(String, String)>,
    pub tools: Value,
    /// In place of messages, and taken without a template.
    pub bare_text: Option<String>,
    /// All alike, as at temperature 0.
    pub choices: usize,
    pub min_tokens: Option<u32>,
    pub max_tokens: Option<u32>,
    pub stream: bool,
    pub wants_usage: bool,
    pub wants_tiers: bool,
    /// Prompts share the cache only under the same one.
    pub salt: u64,
}

pub struct Outcome {
    prompt: Vec<u32>,
    salt: u64,
    pub replica: usize,
    /// A piece for each token.
    pub answer: Vec<String>,
    pub reached_limit: bool,
    /// Known once the request has a slot.
    pub cached_tokens: usize,
    /// The part of them that came from the second tier.
    pub reloaded_tokens: usize,
}

impl Outcome {
    pub fn prompt_tokens(&self) -> usize {
        self.prompt.len()
    }
}

impl Engine {
    pub fn new(config: Config, model: Model) -> Self {
        let replica = |_| Replica {
            cache: RefCell::new(PrefixCache::new(
                [config.cache_tokens, config.offload_tokens],
                config.block_size,
            )),
            slots: Semaphore::new(config.slots.min(Semaphore::MAX_PERMITS)),
        };
        let replicas = (0..config.replicas).map(replica).collect();
        Self { config, replicas, counters: Counters::default(), model, routed: Cell::new(0) }
    }

    fn route(&self, session: Option<&[u8]>) -> usize {
        let number = self.routed.replace(self.routed.get() + 1);
        let pick = match (self.config.router, session) {
            (Router::Sticky, Some(session)) => xxh3_64(session),
            (Router::Random, _) => seed::rng(0, "router", &[number]).random(),
            _ => number,
        };
        (pick % self.replicas.len() as u64) as usize
    }

    /// Decides the answer and the replica, or says why the request is refused.
    pub fn admit(&self, request: &Prompt, session: Option<&[u8]>) -> Result<Outcome, String> {
        let prompt = match &request.bare_text {
            Some(text) => self.model.encode(text),
            None => self.model.render(&request.messages, &request.tools),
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
        let (salt, replica) = (request.salt, self.route(session));
        Ok(Outcome {
            prompt,
            salt,
            replica,
            answer,
            reached_limit,
            cached_tokens: 0,
            reloaded_tokens: 0,
        })
    }

    /// Waits for a slot and for the prefill, then calls `emit` with each token's position at its
    /// time, for as long as `emit` says that someone listens.
    pub async fn generate(
        &self,
        outcome: &mut Outcome,
        arrived: Time,
        mut emit: impl AsyncFnMut(&Outcome, usize) -> bool,
    ) {
        let Replica { cache, slots } = &self.replicas[outcome.replica];
        let waiting = self.counters.waiting.enter();
        let (_slot, admitted) = match slots.try_acquire() {
            Ok(slot) => (Ok(slot), arrived),
            Err(_) => (slots.acquire().await, Time::now()),
        };
        drop(waiting);
        let _running = self.counters.running.enter();
        let ttft_ms = self.look_up(outcome);

        for position in 0..outcome.answer.len() {
            let due_ms = ttft_ms + position as f64 * self.config.token_gap_ms;
            (admitted + Duration::from_secs_f64(due_ms / 1e3)).sleep_until().await;
            if position == 0 {
                cache.borrow_mut().mark_computed(&outcome.prompt, outcome.salt);
            }
            if position + 1 == outcome.answer.len() {
                self.store_answer(outcome);
            }
            if !emit(outcome, position).await {
                return;
            }
        }
    }

    /// Takes what it can from the cache, and returns the time to the first token.
    fn look_up(&self, outcome: &mut Outcome) -> f64 {
        let config = &self.config;
        let hits =
            self.replicas[outcome.replica].cache.borrow_mut().admit(&outcome.prompt, outcome.salt);
        (outcome.cached_tokens, outcome.reloaded_tokens) = (hits[0] + hits[1], hits[1]);
        self.counters.add_prompt(outcome.prompt.len(), hits);
        if config.corrupt.is_some_and(|tier| hits[tier as usize] > 0) {
            self.model.corrupt(&mut outcome.answer);
        }
        let uncached = (outcome.prompt.len() - outcome.cached_tokens) as f64;
        let work_us =
            uncached * config.prefill_us_per_token + hits[1] as f64 * config.reload_us_per_token;
        config.base_ttft_ms + work_us / 1e3
    }

    /// The last token is never fed back, so it is not cached. In an answer that ended by itself,
    /// that token is the unseen end marker.
    fn store_answer(&self, outcome: &Outcome) {
        let mut tokens = outcome.prompt.clone();
        if self.model.append_text(&mut tokens, &outcome.answer.concat()).is_ok() {
            let computed = &tokens[..tokens.len() - usize::from(outcome.reached_limit)];
            self.replicas[outcome.replica].cache.borrow_mut().store(computed, outcome.salt);
        }
    }
}
