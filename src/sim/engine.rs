//! The simulated engine: slots, the prefix cache, and the time that work takes.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use rand::RngExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use xxhash_rust::xxh3::xxh3_64;

use super::cache::{PrefixCache, TierHits};
use super::config::{Router, SimConfig, Tier};
use super::counters::EngineCounters;
use super::model::SimModel;
use super::request::{SimRequest, SimSequence};
use crate::base::clock::Time;
use crate::base::seed;

pub struct Engine {
    pub config: SimConfig,
    pub replicas: Vec<SimReplica>,
    pub counters: EngineCounters,
    model: SimModel,
    requests_routed: Cell<u64>,
}

pub struct SimReplica {
    pub cache: RefCell<PrefixCache>,
    slots: Semaphore,
}

impl SimReplica {
    fn new(config: &SimConfig) -> Self {
        let cache = PrefixCache::new(config.cache_tokens, config.offload_tokens, config.block_size);
        Self {
            cache: RefCell::new(cache),
            slots: Semaphore::new(config.slots.min(Semaphore::MAX_PERMITS)),
        }
    }
}

impl Engine {
    pub fn new(config: SimConfig, model: SimModel) -> Self {
        let replicas = (0..config.replicas).map(|_| SimReplica::new(&config)).collect();
        Self {
            config,
            replicas,
            counters: EngineCounters::default(),
            model,
            requests_routed: Cell::new(0),
        }
    }

    /// Decides the answer and the replica, or says why the request is refused.
    pub fn accept(
        &self,
        request: &SimRequest,
        session_id: Option<&[u8]>,
    ) -> Result<SimSequence, String> {
        let prompt = match &request.raw_prompt {
            Some(text) => self.model.encode(text),
            None => self.model.render(&request.messages, &request.tools),
        };
        let prompt = prompt.map_err(|error| error.message)?;

        let context_length = self.config.context_length;
        let room = context_length.saturating_sub(prompt.len() as u32);
        if room == 0 {
            return Err(format!(
                "the maximum context length is {context_length} tokens, and the prompt has {}",
                prompt.len()
            ));
        }
        let min_tokens = request.min_tokens.unwrap_or(0);
        if request.max_tokens.is_some_and(|max_tokens| max_tokens < min_tokens.max(1)) {
            return Err("max_tokens must be at least 1, and at least min_tokens".into());
        }

        let answer = self.model.answer(&prompt, |natural_length| {
            let wanted = request.max_tokens.unwrap_or(natural_length.max(min_tokens));
            wanted.min(room)
        });
        let reached_limit = request.max_tokens.is_some() || answer.len() == room as usize;
        Ok(SimSequence {
            prompt,
            salt: request.salt,
            replica: self.route(session_id),
            answer,
            reached_limit,
            cached_tokens: 0,
            reloaded_tokens: 0,
        })
    }

    /// Returns the index of the replica that serves the next request.
    fn route(&self, session_id: Option<&[u8]>) -> usize {
        let request_number = self.requests_routed.get();
        self.requests_routed.set(request_number + 1);
        let pick = match (self.config.router, session_id) {
            (Router::Sticky, Some(session_id)) => xxh3_64(session_id),
            (Router::Sticky, None) | (Router::RoundRobin, _) => request_number,
            (Router::Random, _) => seed::rng(0, "router", &[request_number]).random(),
        };
        (pick % self.replicas.len() as u64) as usize
    }

    /// Waits for a slot and for the prefill, then calls `emit` with each token's position when the
    /// token is due. `emit` returns false if the client has hung up, which ends the generation.
    pub async fn generate(
        &self,
        sequence: &mut SimSequence,
        arrived: Time,
        mut emit: impl AsyncFnMut(&SimSequence, usize) -> bool,
    ) {
        let replica = &self.replicas[sequence.replica];
        let (_slot, started) = self.wait_for_slot(replica, arrived).await;
        let _running = self.counters.running.enter();
        self.look_up_prompt(sequence);
        let ttft_ms = self.ttft_ms(sequence);

        for position in 0..sequence.answer.len() {
            // Every token is timed from the start, so that the timers' lateness does not add up.
            let due_ms = ttft_ms + position as f64 * self.config.token_gap_ms;
            let due = started + Duration::from_secs_f64(due_ms / 1e3);
            due.sleep_until().await;
            if position == 0 {
                replica.cache.borrow_mut().mark_computed(&sequence.prompt, sequence.salt);
            }
            if position + 1 == sequence.answer.len() {
                self.store_answer(sequence);
            }
            if !emit(sequence, position).await {
                return;
            }
        }
    }

    /// Returns the slot and the time at which work on the request starts. A request that finds a
    /// free slot starts when it arrived, so the simulator's own tokenizing does not delay it.
    async fn wait_for_slot<'a>(
        &self,
        replica: &'a SimReplica,
        arrived: Time,
    ) -> (SemaphorePermit<'a>, Time) {
        let _waiting = self.counters.waiting.enter();
        if let Ok(slot) = replica.slots.try_acquire() {
            return (slot, arrived);
        }
        let slot = replica.slots.acquire().await.expect("the semaphore is never closed");
        (slot, Time::now())
    }

    /// Takes what it can of the prompt from the cache, and corrupts the answer if `--corrupt` asks.
    fn look_up_prompt(&self, sequence: &mut SimSequence) {
        let cache = &self.replicas[sequence.replica].cache;
        let hits = cache.borrow_mut().admit(&sequence.prompt, sequence.salt);
        sequence.cached_tokens = hits.gpu + hits.offload;
        sequence.reloaded_tokens = hits.offload;
        self.counters.add_prompt(sequence.prompt_tokens(), hits);
        if self.hits_corrupt_tier(hits) {
            self.model.corrupt(&mut sequence.answer);
        }
    }

    fn hits_corrupt_tier(&self, hits: TierHits) -> bool {
        match self.config.corrupt {
            Some(Tier::Gpu) => hits.gpu > 0,
            Some(Tier::Offload) => hits.offload > 0,
            None => false,
        }
    }

    /// The time from the start of work to the first token.
    fn ttft_ms(&self, sequence: &SimSequence) -> f64 {
        let uncached_tokens = sequence.prompt_tokens() - sequence.cached_tokens;
        let prefill_us = uncached_tokens as f64 * self.config.prefill_us_per_token;
        let reload_us = sequence.reloaded_tokens as f64 * self.config.reload_us_per_token;
        self.config.base_ttft_ms + (prefill_us + reload_us) / 1e3
    }

    fn store_answer(&self, sequence: &SimSequence) {
        let mut tokens = sequence.prompt.clone();
        if self.model.append_text(&mut tokens, &sequence.answer.concat()).is_err() {
            return;
        }
        // The last token is never fed back to the model, so it is not cached. In an answer that
        // ended by itself, that token is the unseen end marker.
        if sequence.reached_limit {
            tokens.pop();
        }
        self.replicas[sequence.replica].cache.borrow_mut().store(&tokens, sequence.salt);
    }
}
